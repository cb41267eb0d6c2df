package engine

import (
	"testing"
	"time"
)

func (d *driver) wantHeld(t *testing.T, prompt []uint32, want Held) {
	t.Helper()
	if got := d.Held(d.config.NewRequest("", prompt, 0).content, d.now); got != want {
		t.Errorf("at %v the events tell %+v, want %+v", d.now, got, want)
	}
}

func TestEventsTellOfEachTier(t *testing.T) {
	config := testConfig()
	config.Blocks, config.HostBytes, config.Cost.HostGBps = 10, 13*16*1000, 1
	d := newDriver(config, config.NewStore(100))
	first := tokens(1, 96)
	r := d.serve(Colocated, first, 20)
	withReply := first
	for prefix := r.Prefix; len(withReply) < 116; {
		withReply = append(withReply, prefix.Generate())
	}
	d.wantHeld(t, withReply, Held{Pool: 112, Host: 96, External: 112})
	d.serve(Colocated, tokens(2, 128), 1)
	d.wantHeld(t, first, Held{Pool: 32, Host: 80, External: 96})
	d.wantHeld(t, tokens(3, 96), Held{})

	d.add("again", tokens(1, 140), 1)
	for len(d.Schedule(d.now).Work) == 0 {
		d.now = d.Next(d.now)
	}
	d.wantHeld(t, tokens(1, 140), Held{Pool: 32, Host: 96, External: 96}) // its first step has not ended
	d.now = d.step.End()
	d.Complete()
	d.wantHeld(t, tokens(1, 140), Held{Pool: 128, Host: 128, External: 128})
}

func TestEventsFollowAPrefillChunkByChunk(t *testing.T) {
	d := newDriver(testConfig(), nil)
	prompt := tokens(1, 250)
	d.add("r", prompt, 1)
	for _, want := range []int{0, 96, 192} {
		step := d.Schedule(d.now)
		d.wantHeld(t, prompt, Held{Pool: want})
		d.now = step.End()
		d.Complete()
	}
	d.wantHeld(t, prompt, Held{Pool: 240})
}

func TestEventsShowEvictionsDuringJoinedSteps(t *testing.T) {
	config := testConfig()
	config.Blocks = 10
	d := newDriver(config, nil)
	idle := tokens(1, 128)
	d.serve(Colocated, idle, 1)
	d.add("r", tokens(2, 30), 120)
	d.advance()
	d.Schedule(d.now)
	d.Stretch()
	for _, want := range []int{128, 96, 64} {
		d.wantHeld(t, idle, Held{Pool: want})
		d.now += 32 * time.Millisecond
	}
}
