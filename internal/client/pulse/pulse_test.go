package pulse

import (
	"testing"
	"time"
)

func TestABeatIsLateForAsLongAsItQueues(t *testing.T) {
	const wait = 5 * lateThreshold
	queued := make(chan struct{}, 1)
	p, err := Start(func() {
		time.Sleep(wait)
		select {
		case queued <- struct{}{}:
		default:
		}
	})
	if err != nil {
		t.Fatal(err)
	}
	defer p.Stop()
	<-queued
	if reading := p.Read(); reading.Worst < wait.Seconds() || len(reading.Late) == 0 {
		t.Errorf("after a queue of %v: %+v", wait, reading)
	}
}
