package workload

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// A Period chooses a part of a trace by its recorded times. The zero Period is the whole trace.
type Period struct {
	From Moment `json:"from,omitzero" flag:"from" arg:"time" help:"use the trace from this time: a date such as 2026-12-22T09:00 (UTC unless it has a zone), or a duration from its start"`
	To   Moment `json:"to,omitzero" flag:"to" arg:"time" help:"and up to this time"`
}

// Cut returns the sessions that start in the period, whole. With cutSessions, which
// suits a replay at recorded times, it returns the requests that lie in the period.
func (p Period) Cut(t *Trace, cutSessions bool) (*Trace, error) {
	if p.From.text == "" && p.To.text == "" {
		return t, nil
	}
	from, to, err := p.bounds(t)
	if err != nil {
		return nil, err
	}
	cut, kept, note := t.StartingBetween, "session starts", "only the sessions that start %s, whole"
	if cutSessions {
		cut, kept, note = t.Between, "request is recorded", "only the requests %s"
	}
	part := cut(from, to)
	if len(part.Sessions) == 0 {
		return nil, errEmptyPeriod(t, kept)
	}
	part.Notes = append(slices.Clone(part.Notes), fmt.Sprintf(note, describeSpan(t, from, min(to, max(from, t.Totals().Span)))))
	part.From = from
	if p.To.text != "" {
		part.To = to
	}
	return part, nil
}

// Within returns the same period for a result of a trace's OnlyModels, which may start later.
func (p Period) Within(whole, part *Trace) Period {
	lead := whole.leadOver(part)
	p.From.after -= lead
	p.To.after -= lead
	return p
}

// leadOver returns how much sooner the trace starts than a result of its OnlyModels.
func (t *Trace) leadOver(part *Trace) time.Duration {
	if part == t {
		return 0
	}
	kept, lead := make([]bool, 1+len(t.Models)), MaxTime
	for turn := range part.AllTurns() {
		kept[turn.Model] = true
	}
	for turn := range t.AllTurns() {
		if kept[turn.Model] {
			lead = min(lead, turn.Start)
		}
	}
	return lead
}

// Since returns the period as distances from the start of a trace that began at origin, which is zero
// if it has no dates. An open start is -MaxTime, and an open end MaxTime.
func (p Period) Since(origin time.Time) (from, to time.Duration, ok bool) {
	return p.From.offset(origin, -MaxTime), p.To.offset(origin, MaxTime), !origin.IsZero() || !p.From.isDate() && !p.To.isDate()
}

// bounds is Since for a trace, but starts no sooner than the trace.
func (p Period) bounds(t *Trace) (from, to time.Duration, err error) {
	if t.Untimed {
		return 0, 0, errors.New("--from and --to need a trace that records times")
	}
	from, to, ok := p.Since(t.Origin)
	if !ok {
		return 0, 0, fmt.Errorf("the times of %s are no dates; give --from and --to as durations from its start, up to %v", t.Name, t.Totals().Span.Round(time.Second))
	}
	if p.From.text != "" && p.To.text != "" && from >= to {
		return 0, 0, errors.New("--from must come before --to")
	}
	return max(0, from), to, nil // nothing is gained by waiting for the trace to begin
}

func errEmptyPeriod(t *Trace, lacking string) error {
	return fmt.Errorf("no %s between --from and --to; %s runs %s", lacking, t.Name, describeSpan(t, 0, t.Totals().Span))
}

func describeSpan(t *Trace, from, to time.Duration) string {
	if t.Origin.IsZero() {
		return fmt.Sprintf("from %v to %v", from.Round(time.Millisecond), to.Round(time.Millisecond))
	}
	return fmt.Sprintf("from %s to %s UTC", t.Origin.Add(from).UTC().Format(time.DateTime), t.Origin.Add(to).UTC().Format(time.DateTime))
}

// A Moment is a date, or a duration from the start of a trace. It is a flag's value.
type Moment struct {
	text  string
	date  time.Time
	after time.Duration
}

// Set parses a date or a duration.
func (m *Moment) Set(text string) error {
	*m = Moment{text: text}
	if after, err := time.ParseDuration(text); err == nil && after >= 0 {
		m.after = after
		return nil
	}
	iso := strings.Replace(strings.ToUpper(strings.TrimSpace(text)), " ", "T", 1)
	for _, layout := range []string{"2006-01-02", "2006-01-02T15:04", "2006-01-02T15:04:05"} {
		for _, zone := range []string{"", "Z07:00", "Z0700", "Z07"} {
			if date, err := time.Parse(layout+zone, iso); err == nil {
				m.date = date
				return nil
			}
		}
	}
	return errors.New("write a date such as 2026-12-22T09:00 or 2026-12-22T09:00+01:00, or a duration such as 90m")
}

func (m Moment) String() string { return m.text }

// MarshalText returns what Set was given.
func (m Moment) MarshalText() ([]byte, error) { return []byte(m.text), nil }

// UnmarshalText is Set.
func (m *Moment) UnmarshalText(text []byte) error { return m.Set(string(text)) }

func (m Moment) isDate() bool { return !m.date.IsZero() }

// offset returns the moment's distance from a trace's start.
func (m Moment) offset(origin time.Time, ifUnset time.Duration) time.Duration {
	switch {
	case m.text == "":
		return ifUnset
	case m.isDate():
		return m.date.Sub(origin)
	}
	return m.after
}
