package fit

import (
	"testing"
	"time"

	"github.com/turnload/turnload/internal/model/engine"
)

func TestAPlaybackHasDraftsAndRanksInLockstep(t *testing.T) {
	config := engine.DefaultConfig()
	config.Blocks, config.Cost = 100, engine.Cost{Step: 10 * time.Millisecond, Token: time.Millisecond, Scale: 1}
	config.Speculation = engine.Speculation{Drafts: 3, Accepted: 2}
	load := &Load{placement: placement{ranks: 2, lockstep: true}, Requests: []Request{
		{After: none, Base: none, Prompt: 10, Output: 7},
		{After: none, Base: none, Prompt: 100, Output: 1, Rank: 1, Arrival: 25 * time.Millisecond},
	}}
	// The first rank has a prefill of 20 ms and three decodes of 14. The second of those waits for the other's prefill.
	outcomes := play(config, load).outcomes
	if first := outcomes[0]; first.finish != 158*time.Millisecond || first.longestGap != 110*time.Millisecond || outcomes[1].firstToken != 144*time.Millisecond {
		t.Errorf("the outcomes are %+v", outcomes)
	}
}
