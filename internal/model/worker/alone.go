package worker

import (
	"fmt"
	"time"

	"github.com/turnload/turnload/internal/model/engine"
	"github.com/turnload/turnload/internal/units"
)

// A worker is described by a decode after a short prompt, and by the prefill of a long one.
const shortPrompt, longPrompt = 1000, 100_000

// playAlone plays one uncached request on an idle worker. It returns the time to its first token, and
// from there to the end of the next step. The prompt is cut to fit the context limit.
func (c *Config) playAlone(prompt, reply int) (ttft, decodeStep time.Duration) {
	reply = min(reply, c.MaxModelLen-1)
	prompt = min(prompt, c.MaxModelLen-reply)
	var ends []time.Duration
	job := &Job{
		Request:  engine.NewSpanRequest("alone", engine.Content{}.Append(1, prompt), 2, reply),
		OnTokens: func(times []time.Duration) { ends = append(ends, times...) },
	}
	alone := *c
	if !c.Lockstep {
		alone.Ranks = 1 // the others would change nothing
	}
	group := alone.NewGroups(0, nil, time.Time{})[0]
	group.Ranks[0].Add(job, 0)
	for !job.Finished() && len(ends) < 2 && group.Due() != engine.Never {
		group.Complete()
		group.Schedule()
	}
	if len(ends) == 0 {
		return 0, 0
	}
	return ends[0], ends[len(ends)-1] - ends[0]
}

// ColdTTFT returns how long an idle worker takes for the first token after a prompt that it has not cached.
func (c *Config) ColdTTFT(prompt int) time.Duration {
	ttft, _ := c.playAlone(prompt, 1)
	return ttft
}

// describeSpeed says how long a decode step and a long prefill take, by playing them.
func (c *Config) describeSpeed() string {
	_, step := c.playAlone(shortPrompt, 3+c.Engine.Drafts) // so that no draft is cut off
	prompt := min(longPrompt, c.MaxModelLen-1)
	return fmt.Sprintf("Alone, a decode step takes %s, and a cold prompt of %s tokens %s.",
		units.Seconds(step.Seconds()), units.Count(prompt), units.Seconds(c.ColdTTFT(prompt).Seconds()))
}
