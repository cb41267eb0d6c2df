package run

import (
	"fmt"
	"io"
	"time"

	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/internal/units"
	"github.com/turnload/turnload/metrics"
)

const (
	// recentSamples is how far back the figures on display reach.
	recentSamples = 10
	// virtualInterval is the real time between two looks at a virtual run.
	virtualInterval = 200 * time.Millisecond
	// stallTime is how long requests may be in flight with none ending, before the user is told.
	stallTime = time.Minute
)

// progress shows how a run is going.
type progress struct {
	*Display
	preview *preview
	// stall fires if the server seems to hang, which no figure would show until --timeout.
	stall *time.Timer

	createdAt time.Time
	primed    priming

	startUnix   float64
	shownWindow metrics.Window
	lookedAt    time.Time
	turns       int
	tally       tally
	// recent begins at each of the last samples.
	recent []interval
}

// An interval lasts from one sample to the next.
type interval struct {
	sinceUnix float64
	before    tally
	ttfts     []float64
}

func newProgress(w io.Writer, preview *preview) *progress {
	p := &progress{Display: NewDisplay(w), preview: preview, createdAt: time.Now(), recent: make([]interval, 1)}
	p.stall = time.AfterFunc(stallTime, func() {
		p.Say(fmt.Sprintf("No request has ended for %v. If the server hangs, they fail after --timeout %v; Ctrl-C keeps the results so far.",
			stallTime, preview.spec.Client().Timeout))
	})
	return p
}

func (p *progress) addPriming(r *metrics.Record) {
	p.stall.Reset(stallTime)
	planned := p.preview.priming
	p.primed.sessions++
	p.primed.tokens += r.InputLength
	line := fmt.Sprintf("priming %d/%d sessions", p.primed.sessions, planned.sessions)
	if p.primed.sessions < planned.sessions {
		left := time.Since(p.createdAt).Seconds() * float64(planned.tokens-p.primed.tokens) / float64(p.primed.tokens)
		line += ", ~" + wholeSeconds(folder.Duration(left)) + " left"
	}
	p.Status(p.primed.sessions == planned.sessions, line)
}

func (p *progress) start(at time.Time) {
	p.startUnix = units.Unix(at)
	p.recent[0].sinceUnix = p.startUnix
	wait := max(0, time.Until(at))
	p.stall.Reset(wait + stallTime)
	if wait > time.Second {
		p.Status(true, "waiting "+wholeSeconds(wait)+" for --start-at")
	}
}

func (p *progress) add(r *metrics.Record) {
	if !r.Retried {
		p.turns++
	}
	p.tally.add(r, p.preview.spec.Targets.SLO)
	switch now := &p.recent[len(p.recent)-1]; {
	case r.Status == metrics.StatusError && p.tally.errors == 1:
		p.Say("First error: " + *r.Error)
	case r.Status == metrics.StatusOK && r.TTFTS != nil:
		now.ttfts = append(now.ttfts, *r.TurnTTFTS())
	}
}

func (p *progress) show(sample metrics.Sample) {
	if p.preview.spec.Virtual && sample.Window == p.shownWindow && time.Since(p.lookedAt) < virtualInterval {
		return
	}
	p.lookedAt = time.Now()
	if sample.InFlight == 0 || p.tally.attempts() > p.recent[len(p.recent)-1].before.attempts() {
		p.stall.Reset(stallTime)
	}
	var ttfts []float64
	for _, past := range p.recent {
		ttfts = append(ttfts, past.ttfts...)
	}
	now, before, span := p.tally, p.recent[0].before, sample.Unix-p.recent[0].sinceUnix
	p.recent = append(p.recent[max(0, len(p.recent)+1-recentSamples):], interval{sinceUnix: sample.Unix, before: now})
	if span < 0.5 {
		return // nothing has happened yet
	}
	var hit *float64
	if now.hasHitRatio(p.preview.spec.Disaggregated()) {
		hit = stats.Ratio(now.cached-before.cached, now.cacheQueries-before.cacheQueries)
	}
	ttft := metrics.Describe(ttfts)
	when := p.remaining(sample)
	if p.preview.spec.Virtual {
		when = wholeSeconds(folder.Duration(sample.Unix-p.startUnix)) + " simulated, " + when
	}
	parts := []string{
		fmt.Sprintf("%-6s %s", sample.Window, when),
		fmt.Sprint(sample.LiveSessions, " live"),
		units.Number(float64(now.successes-before.successes)/span) + " req/s",
		"TTFT " + units.Maybe(units.Seconds, ttft.P50) + ", p90 " + units.Maybe(units.Seconds, ttft.P90),
		"hit " + units.Maybe(units.Percent, hit),
	}
	if p.preview.spec.Targets.HasSLO() {
		parts = append(parts, "SLO "+units.Maybe(units.Percent, stats.Ratio(now.metSLO-before.metSLO, now.turns()-before.turns())))
	}
	failures := units.Counted(now.errors, "error")
	if now.retries > 0 {
		failures += " (" + units.Count(now.retries) + " retried)"
	}
	p.Status(sample.Window != p.shownWindow, append(parts, failures)...)
	p.shownWindow = sample.Window
}

func (p *progress) remaining(sample metrics.Sample) string {
	spec, elapsed := p.preview.spec, folder.Duration(sample.Unix-p.startUnix)
	left := max(0, spec.Length()-elapsed)
	if !spec.onePass() {
		return wholeSeconds(left) + " left"
	}
	total := len(p.preview.schedule)
	if p.turns >= total || (p.turns == 0 && spec.Concurrency > 0) {
		return fmt.Sprintf("%d done", p.turns)
	}
	estimate := p.preview.schedule.left(p.turns, elapsed)
	if spec.Concurrency > 0 {
		estimate = folder.Duration(min(elapsed.Seconds()*float64(total-p.turns)/float64(p.turns), 1e9))
	}
	if spec.Length() > 0 && left < estimate {
		return wholeSeconds(left) + " left"
	}
	return fmt.Sprintf("%d/%d, ~%s left", p.turns, total, wholeSeconds(estimate))
}

func (p *progress) finish() {
	p.stall.Stop()
	p.Close()
}

func wholeSeconds(d time.Duration) string { return d.Round(time.Second).String() }
