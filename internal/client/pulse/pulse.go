// Package pulse measures how promptly this process reacts to the network.
//
// A timer alone would understate the delay: Go runs a goroutine that a timer woke ahead of
// those that wait on sockets. So each beat travels through a pipe, and then queues behind
// the streams that wait to be read, as a token does.
package pulse

import (
	"os"
	"sync"
	"syscall"
	"time"
)

const (
	interval = 10 * time.Millisecond
	// A beat that is later than this is listed in Reading.Late.
	lateThreshold = 10 * time.Millisecond
)

// A Reading covers the time since the last one.
type Reading struct {
	// CPU is in cores.
	CPU   float64
	Beats int
	// Worst and Late are the lateness of beats, in seconds.
	Worst float64
	Late  []float64
}

// A Pulse beats until it is stopped.
type Pulse struct {
	stop chan struct{}
	wg   sync.WaitGroup

	mu      sync.Mutex
	reading Reading
	due     time.Time // of the next beat to be counted
	readAt  time.Time
	cpu     time.Duration
}

// Start starts a Pulse. Each beat calls waitForReads, which blocks while streams wait to be read.
func Start(waitForReads func()) (*Pulse, error) {
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	p := &Pulse{stop: make(chan struct{}), due: time.Now().Add(interval), readAt: time.Now(), cpu: cpuTime()}
	ticker := time.NewTicker(interval)
	p.wg.Go(func() {
		defer w.Close()
		defer ticker.Stop()
		for beat := []byte{0}; ; {
			select {
			case <-p.stop:
				return
			case <-ticker.C:
				_, _ = w.Write(beat) // the reader outlives this loop
			}
		}
	})
	p.wg.Go(func() {
		defer r.Close()
		for beats := make([]byte, 256); ; p.count(time.Now()) {
			if _, err := r.Read(beats); err != nil {
				return
			}
			waitForReads()
		}
	})
	return p, nil
}

// count counts every beat that was due by now, so that a longer stall weighs more.
func (p *Pulse) count(now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for ; !p.due.After(now); p.due = p.due.Add(interval) {
		lateness := now.Sub(p.due).Round(time.Microsecond)
		p.reading.Beats++
		p.reading.Worst = max(p.reading.Worst, lateness.Seconds())
		if lateness > lateThreshold {
			p.reading.Late = append(p.reading.Late, lateness.Seconds())
		}
	}
}

// Read returns what happened since the last call.
func (p *Pulse) Read() Reading {
	p.count(time.Now()) // a stall that has just ended belongs to this reading
	p.mu.Lock()
	defer p.mu.Unlock()
	reading, now, cpu := p.reading, time.Now(), cpuTime()
	// Over a moment, the kernel's count of CPU time is mostly rounding.
	reading.CPU = float64((cpu-p.cpu)*1000/max(now.Sub(p.readAt), interval)) / 1000
	p.reading, p.readAt, p.cpu = Reading{}, now, cpu
	return reading
}

// Stop ends the beat and frees its pipe.
func (p *Pulse) Stop() {
	close(p.stop)
	p.wg.Wait()
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // it fails only on a bad argument
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
