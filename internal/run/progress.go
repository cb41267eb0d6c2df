package run

import (
	"fmt"
	"io"
	"os"
	"time"

	"golang.org/x/term"

	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/units"
	"github.com/turnload/turnload/metrics"
)

const (
	// plainInterval is the time between lines where there is no terminal.
	plainInterval = 10 * time.Second
	// recentSeconds is how far back the figures on display reach.
	recentSeconds = 10
)

// progress shows how a run is going: one line redrawn on a terminal, plain
// lines elsewhere. It writes from a goroutine of its own and drops what a
// stalled reader cannot take, so that it never holds up a record.
type progress struct {
	plan     *plan
	terminal *os.File // nil if there is none
	lines    chan string
	written  chan struct{}

	primers     int
	startUnix   float64
	shownAt     time.Time
	shownWindow metrics.Window
	records     int
	errors      int
	// seconds holds the successes since each of the last samples.
	seconds []second
}

type second struct {
	unix          float64
	successes     int
	ttfts         []float64
	input, cached int
	cacheReported bool
}

func newProgress(w io.Writer, plan *plan) *progress {
	p := &progress{plan: plan, lines: make(chan string, 64), written: make(chan struct{}), seconds: make([]second, 1)}
	if file, ok := w.(*os.File); ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb" {
		p.terminal = file
	}
	go func() {
		defer close(p.written)
		for line := range p.lines {
			fmt.Fprint(w, line)
		}
	}()
	return p
}

const eraseLine = "\r\x1b[K"

func (p *progress) write(text string) {
	select {
	case p.lines <- text:
	default:
	}
}

// say writes a line that stays.
func (p *progress) say(line string) {
	if p.terminal != nil {
		line = eraseLine + line
	}
	p.write(line + "\n")
}

// status shows a line that the next replaces. Without a terminal it is written
// only now and then, or if it is news.
func (p *progress) status(line string, news bool) {
	if p.terminal != nil {
		if width, _, err := term.GetSize(int(p.terminal.Fd())); err == nil && width > 1 {
			line = line[:min(len(line), width-1)]
		}
		p.write(eraseLine + line)
	} else if news || time.Since(p.shownAt) >= plainInterval-time.Second/2 {
		p.shownAt = time.Now()
		p.say(line)
	}
}

func (p *progress) primed() {
	p.primers++
	p.status(fmt.Sprintf("priming %d/%d sessions", p.primers, p.plan.primers), p.primers == p.plan.primers)
}

func (p *progress) start(at time.Time) {
	p.startUnix = units.Unix(at)
	p.seconds[0].unix = p.startUnix
	if wait := time.Until(at); wait > time.Second {
		p.status("waiting "+wait.Round(time.Second).String()+" for --start-at", true)
	}
}

func (p *progress) add(r *metrics.Record) {
	p.records++
	if r.Status == metrics.StatusError {
		p.errors++
		if p.errors == 1 {
			p.say("First error: " + *r.Error)
		}
	}
	if r.Status != metrics.StatusOK {
		return
	}
	now := &p.seconds[len(p.seconds)-1]
	now.successes++
	now.input += r.InputTokens()
	if r.TTFTS != nil {
		now.ttfts = append(now.ttfts, *r.TTFTS)
	}
	if r.CachedTokens != nil {
		now.cached, now.cacheReported = now.cached+*r.CachedTokens, true
	}
}

func (p *progress) show(sample metrics.Sample) {
	var recent second
	for _, s := range p.seconds {
		recent.successes += s.successes
		recent.ttfts = append(recent.ttfts, s.ttfts...)
		recent.input, recent.cached = recent.input+s.input, recent.cached+s.cached
		recent.cacheReported = recent.cacheReported || s.cacheReported
	}
	span := sample.Unix - p.seconds[0].unix
	p.seconds = append(p.seconds[max(0, len(p.seconds)+1-recentSeconds):], second{unix: sample.Unix})
	if span < 0.5 {
		return // nothing has happened yet
	}
	hits := units.Unknown
	// A decode worker counts the tokens that were transferred to it as cached.
	if recent.cacheReported && recent.input > 0 && !p.plan.spec.Server.Split() {
		hits = units.Percent(float64(recent.cached) / float64(recent.input))
	}
	p.status(fmt.Sprintf("%-6s %s | %d live | %s req/s | TTFT %s | hit %s | %s",
		sample.Window, p.remaining(sample), sample.LiveSessions, units.Number(float64(recent.successes)/span),
		units.Maybe(units.Seconds, metrics.Describe(recent.ttfts).P50), hits, units.Counted(p.errors, "error")),
		sample.Window != p.shownWindow)
	p.shownWindow = sample.Window
}

func (p *progress) remaining(sample metrics.Sample) string {
	elapsed := folder.Duration(sample.Unix - p.startUnix)
	if length := p.plan.spec.length(); length > 0 {
		return max(0, length-elapsed).Round(time.Second).String() + " left"
	}
	total := int(float64(p.plan.totals.Requests) * p.plan.run.Share())
	if p.records == 0 || p.records >= total {
		return fmt.Sprintf("%d done", p.records)
	}
	left := elapsed.Seconds() * float64(total-p.records) / float64(p.records)
	return fmt.Sprintf("%d/%d, ~%v left", p.records, total, folder.Duration(min(left, 1e9)).Round(time.Second))
}

// finish clears the display, and waits a moment for it to be written.
func (p *progress) finish() {
	if p.terminal != nil {
		p.write(eraseLine)
	} else {
		p.write("\n")
	}
	close(p.lines)
	select {
	case <-p.written:
	case <-time.After(time.Second):
	}
}
