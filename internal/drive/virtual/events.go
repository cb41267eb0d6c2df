package virtual

import (
	"time"

	"github.com/turnload/turnload/internal/model/cluster"
	"github.com/turnload/turnload/internal/schema"
)

// Schedule has a plan's events happen, counted from start. Options.OnEvent hears of them.
func (c *Cluster) Schedule(plan cluster.Plan, start time.Time) {
	c.timeline = cluster.NewTimeline(plan, &c.config, c, start, func(row schema.EventRow) {
		if c.options.OnEvent != nil {
			c.options.OnEvent(row)
		}
	})
	advance := func() {
		c.timeline.Advance(c.clock.Now())
		if due, exists := c.timeline.Due(); exists {
			c.eventTimer.Set(due)
		}
	}
	c.eventTimer = c.clock.NewTimer(advance)
	c.eventTimer.Set(start)
}

// noteDeparture follows a request's leaving a worker, which may have waited for that.
func (c *Cluster) noteDeparture() {
	if c.timeline != nil && c.timeline.Drains() {
		c.eventTimer.Set(c.clock.Now())
	}
}
