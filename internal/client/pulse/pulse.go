// Package pulse measures how promptly this process reacts to the network.
//
// A timer alone would understate the delay: Go runs a goroutine that a timer woke ahead of
// those that wait on sockets. So each beat comes through a descriptor, and then queues behind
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
	beats *os.File
	wg    sync.WaitGroup

	mu      sync.Mutex
	reading Reading
	due     time.Time // of the next beat to be counted
	readAt  time.Time
	cpu     time.Duration
}

// Start starts a Pulse. Each beat calls waitForReads, which blocks while streams wait to be read.
func Start(waitForReads func()) (*Pulse, error) {
	p := &Pulse{due: time.Now().Add(interval), readAt: time.Now(), cpu: cpuTime()}
	var err error
	if p.beats, err = startBeats(); err != nil {
		return nil, err
	}
	beats, _ := p.beats.SyscallConn() // it fails only for a nil file
	buffer := make([]byte, 256)
	hasBeat := func(fd uintptr) bool { return readBeats(fd, buffer) == nil }
	p.wg.Go(func() {
		for ; beats.Read(hasBeat) == nil; p.count(time.Now()) {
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

// Stop ends the beat and frees its descriptors.
func (p *Pulse) Stop() {
	p.beats.Close()
	p.wg.Wait()
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // it fails only on a bad argument
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
