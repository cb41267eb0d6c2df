package clock

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"
)

// onBoth runs a program on the real clock, in a bubble, and on a virtual one.
func onBoth(t *testing.T, program func(Clock) string) (onReal, onVirtual string) {
	synctest.Test(t, func(*testing.T) { onReal = program(Real{}) })
	v := NewVirtual(time.Unix(1e9, 0))
	if err := v.Run(func() { onVirtual = program(v) }); err != nil {
		t.Fatal(err)
	}
	return onReal, onVirtual
}

func TestVirtualTasksWakeWhenRealOnesDo(t *testing.T) {
	rapid.Check(t, func(draws *rapid.T) {
		naps := rapid.SliceOf(rapid.SliceOf(rapid.IntRange(-1, 9))).Draw(draws, "naps")
		patience := time.Duration(rapid.IntRange(0, 30).Draw(draws, "patience"))*time.Second + time.Millisecond
		onReal, onVirtual := onBoth(t, func(c Clock) string {
			ctx, cancel := context.WithCancel(context.Background())
			start, group := c.Now(), NewGroup(c)
			var mu sync.Mutex
			var log []string
			for i, seconds := range naps {
				group.Go(func() {
					for _, s := range seconds {
						came := c.SleepUntil(ctx, c.Now().Add(time.Duration(s)*time.Second))
						mu.Lock()
						log = append(log, fmt.Sprint(i, c.Now().Sub(start), came))
						mu.Unlock()
					}
				})
			}
			c.SleepUntil(ctx, start.Add(patience))
			cancel()
			group.Wait()
			slices.Sort(log)
			return fmt.Sprint(log, c.Now().Sub(start))
		})
		if onReal != onVirtual {
			draws.Fatalf("real    %s\nvirtual %s", onReal, onVirtual)
		}
	})
}

func TestASignalKeepsOneNotice(t *testing.T) {
	onReal, onVirtual := onBoth(t, func(c Clock) string {
		ctx, cancel := context.WithCancel(context.Background())
		start, signal := c.Now(), c.NewSignal()
		signal.Notify()
		signal.Notify()
		c.Go(func() {
			c.SleepUntil(ctx, start.Add(time.Second))
			signal.Notify()
			c.SleepUntil(ctx, start.Add(2*time.Second))
			cancel()
		})
		var log []string
		for range 3 {
			notified := signal.Wait(ctx)
			log = append(log, fmt.Sprint(notified, c.Now().Sub(start)))
		}
		return fmt.Sprint(log)
	})
	if want := "[true 0s true 1s false 2s]"; onReal != want || onVirtual != want {
		t.Errorf("real %s, virtual %s, want %s", onReal, onVirtual, want)
	}
}

func TestTimersFireByTimeAndThenInTheOrderSet(t *testing.T) {
	start := time.Unix(1e9, 0)
	v := NewVirtual(start)
	var log []string
	set := func(name string, seconds time.Duration) *Timer {
		timer := v.NewTimer(func() { log = append(log, fmt.Sprint(name, v.Now().Sub(start))) })
		timer.Set(start.Add(seconds * time.Second))
		return timer
	}
	err := v.Run(func() {
		moved := set("moved", 1)
		set("first", 2)
		set("stopped", 1).Stop()
		moved.Set(start.Add(2 * time.Second))
		set("past", -1)
		set("after the end", 4)
		v.SleepUntil(t.Context(), start.Add(3*time.Second))
	})
	if got := fmt.Sprint(log, err); got != "[past0s first2s moved2s] <nil>" {
		t.Error(got)
	}
}

func TestTasksThatNothingCanWakeAreAnError(t *testing.T) {
	v := NewVirtual(time.Unix(1e9, 0))
	if err := v.Run(func() { v.SleepUntil(t.Context(), v.Now().Add(math.MaxInt64)) }); !errors.Is(err, ErrDeadlock) {
		t.Errorf("got %v", err)
	}
}

func BenchmarkVirtualSleep(b *testing.B) {
	v := NewVirtual(time.Unix(1e9, 0))
	const tasks = 1000
	err := v.Run(func() {
		for i := range tasks {
			v.Go(func() {
				for range b.N / tasks {
					v.SleepUntil(b.Context(), v.Now().Add(time.Duration(tasks+i)))
				}
			})
		}
	})
	if err != nil {
		b.Fatal(err)
	}
}
