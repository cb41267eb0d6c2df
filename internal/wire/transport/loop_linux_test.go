//go:build (amd64 || arm64) && !portable

package transport

import (
	"encoding/binary"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/turnload/turnload/internal/testing/testenv"
)

type urgentFunc struct{ consumerFunc }

func (urgentFunc) Urgent() bool { return true }

func isReadable(fd int) bool {
	ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0) // it is asked again
	return ready > 0
}

// count returns how many streams the loop has, and how many of them have bytes waiting.
func (l *loop) count() (streams, readable int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for fd, w := range l.watches {
		if w != nil {
			streams++
		}
		if w != nil && isReadable(fd) {
			readable++
		}
	}
	return streams, readable
}

func TestALoopThatIsBehindReadsUrgentStreamsFirstAndKeepsTheQueue(t *testing.T) {
	const others = 5 * urgentAfter
	poller := new(Poller)
	defer poller.Close()
	l := poller.acquire()
	defer l.release()

	var streams sync.WaitGroup
	// open starts streams whose bodies are sent when the returned channel is closed.
	open := func(count int, consumer Consumer) chan<- struct{} {
		send := make(chan struct{})
		pool := scripted(t, func(p peer) {
			p.receive()
			p.send(chunkedHeader)
			<-send
			p.send("1\r\na\r\n0\r\n\r\n")
			p.receive() // a close would count as bytes waiting
		})
		for range count {
			response, _, err := pool.Do(t.Context(), post())
			if err != nil {
				t.Fatal(err)
			}
			streams.Go(func() {
				defer response.Close()
				if err := response.Stream(poller, consumer); err != nil {
					t.Error(err)
				}
			})
		}
		return send
	}
	await := func(readable int) {
		testenv.Eventually(t, "the streams' bytes", func() bool {
			gotStreams, gotReadable := l.count()
			return gotStreams == others+2 && gotReadable == readable
		})
	}

	var order []string
	var reads atomic.Int64
	noteAs := func(name string) consumerFunc {
		return func([]byte, time.Time) error { order = append(order, name); reads.Add(1); return nil }
	}
	held, release := make(chan struct{}), make(chan struct{})
	sendHolder := open(1, consumerFunc(func([]byte, time.Time) error { close(held); <-release; return nil }))
	sendOthers, sendUrgent := open(others, noteAs("other")), open(1, urgentFunc{noteAs("urgent")})
	await(0)
	poller.WaitForPendingReads() // nothing is waiting
	close(sendHolder)
	<-held
	close(sendOthers)
	await(others)
	close(sendUrgent)
	await(others + 1)
	var readBefore int64
	streams.Go(func() { poller.WaitForPendingReads(); readBefore = reads.Load() })
	testenv.Eventually(t, "the bell", func() bool { return isReadable(l.marker) })
	close(release)
	streams.Wait()

	if readBefore != others+1 {
		t.Errorf("Queue returned after %d of the %d reads that were waiting", readBefore, others+1)
	}
	if place := slices.Index(order, "urgent"); len(order) != others+1 || place < 0 || place > urgentAfter {
		t.Errorf("the urgent stream was read after %d others, of %d reads", place, len(order))
	}
}

func TestBytesKeepTheTimeOfTheirArrival(t *testing.T) {
	everyWay(t, func(t *testing.T, w way) {
		start, written := make(chan struct{}), make(chan time.Time)
		pool := scriptedWith(t, w.tls, func(p peer) {
			for p.receive() != nil {
				p.send(chunkedHeader)
				<-start
				p.send("5\r\ntoken\r\n0\r\n\r\n")
				written <- time.Now()
			}
		})
		// The kernel takes a moment to start stamping.
		testenv.Eventually(t, "a stamped read", func() bool {
			response, _, err := pool.Do(t.Context(), post())
			if err != nil {
				t.Fatal(err)
			}
			defer response.Close()
			before, arrived := time.Now(), time.Time{}
			start <- struct{}{}
			after := <-written
			time.Sleep(20 * time.Millisecond)
			err = response.Stream(w.poller, consumerFunc(func(_ []byte, at time.Time) error { arrived = at; return nil }))
			return err == nil && response.KernelTimed() && arrived.After(before.Add(-clockStep)) && arrived.Before(after.Add(10*time.Millisecond))
		})
	})
}

func TestOnlyUrgentStreamsCutATickShort(t *testing.T) {
	var others, urgent int
	for _, fd := range []*int{&others, &urgent} {
		*fd = testenv.Must(unix.Eventfd(0, unix.EFD_CLOEXEC))
		defer unix.Close(*fd)
	}
	g := testenv.Must(newGate(others, urgent))
	defer g.close()
	one := binary.NativeEndian.AppendUint64(nil, 1)

	testenv.Must(unix.Write(others, one))
	const tick = 20 * time.Millisecond
	for range 2 { // neither the wait before nor the last tick may open it
		g.wait(0)
		if began := time.Now(); !g.wait(tick) || time.Since(began) < tick {
			t.Errorf("a tick of %v ended after %v", tick, time.Since(began))
		}
	}
	testenv.Must(unix.Write(urgent, one))
	g.wait(time.Hour)
	if g.file.Close(); g.wait(0) || g.wait(time.Hour) {
		t.Error("a closed gate opens")
	}
}
