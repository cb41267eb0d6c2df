package rows

import (
	"strconv"
	"time"

	"github.com/turnload/turnload/internal/workload"
)

// handleOverlaps finds the requests that started while an earlier one of their
// session ran. With SplitOverlaps it moves each into a group that it returns.
func (b *Builder) handleOverlaps(groups []*group, named map[string]*group) (parallel []*group) {
	overlaps := 0
	for _, g := range groups {
		kept, afterSplit := g.rows[:1], false
		for _, r := range g.rows[1:] {
			overlapping := r.overlaps(kept[len(kept)-1])
			if overlapping {
				overlaps++
			}
			if overlapping && b.SplitOverlaps {
				id := unusedName(g.session.ID+"/parallel-"+strconv.Itoa(overlaps), named)
				r.group = &group{session: &workload.Session{ID: id, Async: true}, rows: []*Row{r}, parent: g}
				parallel, afterSplit = append(parallel, r.group), true
				continue
			}
			if afterSplit { // its think time counts from a request that has left
				r.Think, afterSplit = workload.Unknown, false
			}
			kept = append(kept, r)
		}
		g.rows = kept
	}
	if b.SplitOverlaps {
		b.NoteCount(overlaps, "requests that overlap an earlier one of their session, and play beside it as subagents")
	} else {
		b.NoteCount(overlaps, "requests that overlap an earlier one of their session, but play after it")
	}
	return parallel
}

// overlaps reports whether r started before last ended, by more than clocks may be off.
func (r *Row) overlaps(last *Row) bool {
	slack := 100 * time.Millisecond
	if r.Start%time.Second == 0 && last.Start%time.Second == 0 {
		slack = workload.ClockSlack
	}
	return last.Service != workload.Unknown && r.Start < last.Start+last.Service-slack
}
