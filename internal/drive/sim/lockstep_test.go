package sim

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestRanksInLockstepShareTheirDeadlines(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		config, origin := testConfig().Simulator, time.Now()
		config.Ranks, config.Lockstep, config.Engine.Cost.Step, config.Engine.Cost.Token = 2, true, 9*time.Millisecond, time.Millisecond
		g := newGroup(config.NewGroups(0, nil, origin)[0], 0, "")
		go g.run(t.Context())
		wantToken := func(j *job, n int, at time.Duration) {
			t.Helper()
			if _, err := j.await(t.Context(), n-1); err != nil || time.Since(origin) != at {
				t.Errorf("token %d of %s came at %v (%v), want at %v", n, j.ID, time.Since(origin), err, at)
			}
		}
		decoding, prefilling := newJob(g.ranks[1], config.Engine.NewRequest("a", ids(1), 4), nil), newJob(g.ranks[0], config.Engine.NewRequest("b", ids(91), 1), nil)
		decoding.add()
		time.Sleep(15 * time.Millisecond)
		prefilling.add()
		wantToken(decoding, 2, 20*time.Millisecond)
		wantToken(decoding, 3, 120*time.Millisecond)
		wantToken(prefilling, 1, 120*time.Millisecond)
		wantToken(decoding, 4, 130*time.Millisecond)
	})
}
