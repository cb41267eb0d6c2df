// Package size finds the cheapest of many set-ups that holds some targets under a load, in virtual time.
//
// All set-ups play the same rounds of arrivals. One round screens them, and more go to those that are close.
// docs/size.md has the method.
package size

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/turnload/turnload/internal/experiment/run"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/result/report"
	"github.com/turnload/turnload/internal/result/sizing"
	"github.com/turnload/turnload/internal/setup"
	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/internal/units"
)

// Options are the flags that a search lacks.
type Options struct {
	Lists
	// Disaggregated also tries each set-up with prefill and decode pools.
	Disaggregated bool
	Prices        sizing.Prices
	APIPrices     *sizing.APIPrices
}

// A sizer is one search of a Space.
type sizer struct {
	*Space
	question   sizing.Question
	ladder     []int
	mostRounds int
	seeds      []func() int64
	log        *trialLog
	slots      *slots

	withOneSpare *sizing.Variant
	routers      []sizing.Variant

	began   time.Time
	display *run.Display
	stageMu sync.Mutex
	stage   string
}

// Size searches a space, once, and writes the answer to its folder. If it stops early, it returns the answer so far too.
func Size(ctx context.Context, space *Space, stderr io.Writer) (*sizing.Answer, error) {
	s, err := newSizer(space, stderr)
	if err != nil {
		return nil, err
	}
	return s.run(ctx)
}

func (s *sizer) run(ctx context.Context) (*sizing.Answer, error) {
	defer s.log.file.Close()
	err := s.choose(ctx)
	if err == nil {
		err = s.elaborate(ctx)
	}
	s.display.Close()
	if ctx.Err() != nil && err != nil {
		err = fmt.Errorf("interrupted (%w); the same command with --out %s takes up where it stopped", context.Cause(ctx), units.ShellLine([]string{s.out}))
	}
	answer := s.answer(err == nil)
	return answer, errors.Join(err, folder.WriteJSON(filepath.Join(s.out, sizing.AnswerFile), answer), report.WriteSize(answer))
}

func newSizer(space *Space, stderr io.Writer) (*sizer, error) {
	s := &sizer{Space: space, ladder: ladder(space.search.MaxWorkers, float64(space.search.Tolerance)), slots: newSlots(), began: time.Now()}
	if err := s.planRounds(); err != nil {
		return nil, err
	}
	spec := &s.candidates[0].spec
	s.question = sizing.Question{
		Trace: spec.Trace.Name, Rate: spec.Rate, UsersDay: spec.UsersDay, Targets: spec.Targets, Survive: s.search.Survive, Events: spec.Planned,
		WarmupS: spec.WarmupS, SteadyS: spec.SteadyS, HostPrice: s.Prices.Host,
	}
	if err := s.claim(); err != nil {
		return nil, err
	}
	s.display = run.NewDisplay(stderr)
	s.display.Say(fmt.Sprintf("Sizing %s for %s. A trial simulates %v. Results: %s",
		units.Counted(len(s.candidates)+len(s.rejected), "set-up"), setup.VaryRate.Describe(spec.Rate), spec.Length(), s.out))
	return s, nil
}

func (s *sizer) claim() (err error) {
	if s.out == "" {
		s.out, err = folder.Fresh("size")
	} else {
		err = os.MkdirAll(s.out, 0o777)
	}
	if err == nil {
		s.log, err = openLog(filepath.Join(s.out, sizing.TrialsFile))
	}
	return err
}

// choose gives the good set-ups their counts. More rounds may make those dearer, and others then get a second look.
func (s *sizer) choose(ctx context.Context) error {
	for _, c := range s.candidates {
		if s.sketch(c); ctx.Err() != nil {
			return context.Cause(ctx)
		}
	}
	waiting := slices.DeleteFunc(slices.Clone(s.candidates), func(c *candidate) bool { return c.reason != "" })
	for len(waiting) > 0 {
		if err := s.screen(ctx, waiting); err != nil {
			return err
		}
		if err := s.race(ctx); err != nil {
			return err
		}
		ranked := s.ranked()
		waiting = slices.DeleteFunc(slices.Clone(s.candidates), func(c *candidate) bool {
			return c.dearerThan == 0 || len(ranked) > 0 && c.dearerThan >= s.cost(ranked[0], ranked[0].workers)
		})
	}
	return nil
}

// elaborate changes no count.
func (s *sizer) elaborate(ctx context.Context) error {
	s.setStage("ranges")
	if err := eachOf(ctx, s.ranked(), s.findRange); err != nil || len(s.ranked()) == 0 {
		return err
	}
	s.setStage("spares and routers")
	return s.findVariants(ctx, s.ranked()[0])
}

func eachOf(ctx context.Context, candidates []*candidate, do func(context.Context, *candidate) error) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, c := range candidates {
		group.Go(func() error { return do(ctx, c) })
	}
	return group.Wait()
}

// cost is in the unit that ranks set-ups.
func (s *sizer) cost(c *candidate, workers int) float64 {
	size := s.question.SizeOf(&c.Choice, workers)
	return size.Rank()
}

// ranked returns the set-ups that have a count, with the cheapest first.
func (s *sizer) ranked() []*candidate {
	found := slices.DeleteFunc(slices.Clone(s.candidates), func(c *candidate) bool { return c.workers == 0 })
	slices.SortStableFunc(found, func(a, b *candidate) int {
		isTight := func(c *candidate) bool { return !s.hasRoom(c.tried[c.workers]) }
		misses := func(c *candidate) float64 { return missShare(c.tried[c.workers][:1], likely) }
		return cmp.Or(cmp.Compare(s.cost(a, a.workers), s.cost(b, b.workers)),
			stats.FalseFirst(isTight(a), isTight(b)), simplerFirst(a, b), cmp.Compare(misses(a), misses(b)))
	})
	return found
}

func (s *sizer) setStage(stage string) {
	s.stageMu.Lock()
	s.stage = stage
	s.stageMu.Unlock()
	s.showProgress()
}

func (s *sizer) showProgress() {
	used, reused := s.log.counts()
	trials := units.Counted(used, "trial")
	if reused > 0 {
		trials += fmt.Sprintf(" (%s from before)", units.Count(reused))
	}
	s.stageMu.Lock()
	defer s.stageMu.Unlock()
	s.display.Status(false, time.Since(s.began).Round(time.Second).String(), trials, s.stage)
}
