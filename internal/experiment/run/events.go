package run

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/turnload/turnload/internal/client/scrape"
	"github.com/turnload/turnload/internal/model/cluster"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/schema"
	"github.com/turnload/turnload/internal/units"
)

// withEvents returns a player's OnStart that also tells the simulator when the steady window starts, if there are events. onStart may be nil.
func (s *Spec) withEvents(onStart func(time.Time) error, schedule func(steady time.Time)) func(time.Time) error {
	if len(s.Planned) == 0 {
		return onStart
	}
	return func(start time.Time) error {
		schedule(start.Add(s.Windows().Warmup))
		if onStart == nil {
			return nil
		}
		return onStart(start)
	}
}

// onEvent never harms the run. If the disk is full, the next record says so.
func (l *load) onEvent(row schema.EventRow) {
	_ = appendRow(l.logs, folder.EventsFile, &row)
	if l.fold != nil {
		l.fold.AddEvent(row)
	}
}

// followChanges logs what events do to the child's workers, and scrapes those that they add, until ctx ends.
func (l *load) followChanges(ctx context.Context) {
	var scrapers sync.WaitGroup
	defer scrapers.Wait()
	for {
		select {
		case row := <-l.connection.child.changes:
			l.onEvent(row)
			if row.Change == schema.Ready && row.Action == string(cluster.Add) {
				target, _ := scrape.ParseTarget(row.URL) // the simulator prints plain URLs
				target.Role = row.Role
				scrapers.Go(func() { scrape.Run(ctx, []scrape.Target{target}, l.onScrape) })
			}
		case <-ctx.Done():
			return
		}
	}
}

func (p *preview) describeEvents() (lines []string) {
	plan, end := p.spec.EventPlan(), p.spec.loadTime()-p.spec.Windows().Warmup
	for _, e := range plan.Events {
		line := fmt.Sprintf("%v into the steady window: %s", e.At(), describeAction(e, p.spec.Cluster, plan.Startup))
		switch {
		case e.At() >= end:
			line += "; the run may well be over by then"
		case e.Action != cluster.Lose && e.At()+plan.Startup >= end:
			line += ", which is after the run's end (see --startup)"
		}
		lines = append(lines, line)
	}
	return lines
}

func describeAction(e cluster.Event, config *cluster.Config, startup time.Duration) string {
	if e.Action == cluster.Add && config.Disaggregated() {
		e.Side = config.AddedRole(e).String()
	}
	kind := strings.TrimSpace(e.Side + " worker")
	busiest := "the busiest " + strings.TrimPrefix(units.Counted(e.Workers, kind), "1 ")
	if e.Side == "" && config.Disaggregated() {
		busiest += " of the smaller side"
	}
	switch e.Action {
	case cluster.Kill:
		return fmt.Sprintf("kill %s, back %v later", busiest, startup)
	case cluster.Lose:
		return "kill " + busiest + " for good"
	case cluster.Drain:
		return fmt.Sprintf("drain %s, back %v after the last request", busiest, startup)
	case cluster.Add:
		return fmt.Sprintf("add %s, ready %v later", units.Counted(e.Workers, kind), startup)
	}
	return fmt.Sprintf("drain every %s, %d at a time, each back %v after its last request", kind, e.Workers, startup)
}
