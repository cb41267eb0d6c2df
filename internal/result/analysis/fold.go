package analysis

import (
	"slices"

	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/result/summary"
	"github.com/turnload/turnload/internal/schema"
	"github.com/turnload/turnload/metrics"
)

// A Fold takes the rows of a virtual run as they are made, and gives what Read and Analyze would
// give for its folder, without the cost of decoding them. A row must not change once it is added.
//
// It does not hold for a run that a signal ends: see summary.Fold.Add.
type Fold struct {
	a     *analyzer
	facts *summary.Fold // nil until Start

	// placements wait for their requests' records.
	placements map[string]*schema.BreakdownRow
	breakdown  Log
	// Priming is held to the end, so that sessions are numbered as when the folder is read.
	priming      []*metrics.Record
	earlyScrapes []*schema.ScrapeRow
}

// NewFold returns the Fold of a run that is about to begin, with or without priming.
func NewFold(dir *folder.Run, primes bool) *Fold {
	a := newAnalyzer(newRun(dir))
	a.Logs.Scrapes = &Log{}
	if primes {
		a.Logs.Priming = &Log{}
	}
	return &Fold{a: a, placements: make(map[string]*schema.BreakdownRow)}
}

// Start follows that of the manifest, and comes before any record or sample.
func (f *Fold) Start() {
	f.facts = summary.NewFold(f.a.Run.Run)
	f.a.Facts = f.facts.Facts
	for _, row := range f.earlyScrapes {
		f.AddScrape(row)
	}
	f.earlyScrapes = nil
}

// Started reports whether Start has been called.
func (f *Fold) Started() bool { return f.facts != nil }

// Requests returns how many it holds.
func (f *Fold) Requests() int { return len(f.a.Requests) }

// AddPlacement takes a row of the breakdown, which comes before its request's record.
func (f *Fold) AddPlacement(row *schema.BreakdownRow) {
	f.breakdown.Rows++
	f.placements[row.RequestID] = row
}

// AddPriming takes a record of priming.
func (f *Fold) AddPriming(record *metrics.Record) { f.priming = append(f.priming, record) }

// AddRecord takes a record of the load.
func (f *Fold) AddRecord(record *metrics.Record) {
	f.facts.Add(record)
	if r := f.a.add(record, &f.a.Requests); r != nil {
		f.a.rebase(r)
		f.place(r)
	}
}

func (f *Fold) place(r *Request) {
	if row := f.placements[r.ID]; row != nil {
		delete(f.placements, r.ID)
		f.a.joinRow(r, new(row.Placement()))
	}
}

// AddSample takes a sample.
func (f *Fold) AddSample(sample metrics.Sample) { f.facts.Samples = append(f.facts.Samples, sample) }

// AddScrape takes a scrape.
func (f *Fold) AddScrape(row *schema.ScrapeRow) {
	if !f.Started() {
		f.earlyScrapes = append(f.earlyScrapes, row)
		return
	}
	f.a.Logs.Scrapes.Rows++
	f.a.addScrape(row)
}

// AddEvent takes a change to a worker.
func (f *Fold) AddEvent(row schema.EventRow) {
	f.a.changesOfWorkers = append(f.a.changesOfWorkers, row)
}

// Finish explains a run that has started and ended. Only step logs are read from its folder. It leaves the Fold empty.
func (f *Fold) Finish() (*Run, *Analysis, error) {
	a := f.a
	for _, record := range f.priming {
		f.facts.AddPriming(record)
		a.Logs.Priming.Rows++
		if r := a.addPriming(record); r != nil {
			f.place(r)
		}
	}
	f.facts.Finish()
	f.breakdown.Unjoined = len(f.placements)
	a.endBreakdown(new(f.breakdown))
	*f = Fold{}
	slices.SortStableFunc(a.Requests, byDispatch)
	slices.SortStableFunc(a.primed, byDispatch)
	explained, err := a.explain(Inputs{})
	return a.Run, explained, err
}
