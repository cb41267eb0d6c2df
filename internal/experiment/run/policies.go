package run

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/turnload/turnload/internal/model/route"
	"github.com/turnload/turnload/internal/result"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/result/verdict"
)

// policiesMemory is about the most that the runs of a comparison take together. One that needs more goes alone.
const policiesMemory = 4 << 30

// comparePolicies plays the arrivals of a virtual run under every other policy, and adds how they
// did to its results. A policy that cannot be played costs only its own row.
func comparePolicies(ctx context.Context, spec *Spec, own *verdict.Result, stderr io.Writer) error {
	comparison, others := own.NewPolicyComparison()
	display := NewDisplay(stderr)
	display.Say(fmt.Sprintf("The run is saved. Playing its arrivals under %d other policies; Ctrl-C keeps those that are done.", len(others)))

	var mu sync.Mutex
	save := func() error { return folder.WriteJSON(own.Run.Path(folder.PoliciesFile), comparison) }
	var group errgroup.Group
	group.SetLimit(RunsAtOnce(policiesMemory))
	for _, other := range others {
		group.Go(func() error {
			outcome, err := spec.playUnder(ctx, other, own.Run.Dir)
			mu.Lock()
			defer mu.Unlock()
			if err == nil {
				comparison.Add(outcome)
				display.Status(false, fmt.Sprintf("%d/%d policies", len(comparison.Policies)-1, len(others)))
				_ = save() // against a kill; the last one reports a fault
			} else if ctx.Err() == nil {
				display.Say(fmt.Sprintf("%s could not be played: %v", other.Name(), err))
			}
			return nil
		})
	}
	_ = group.Wait() // none fails
	display.Close()

	own.SetPolicyComparison(comparison)
	err := errors.Join(save(), result.Save(own.Run.Run, own))
	if ctx.Err() != nil && len(comparison.NotPlayed) > 0 {
		err = errors.Join(fmt.Errorf("interrupted (%w); the run itself is whole, and so are the policies that it lists", context.Cause(ctx)), err)
	}
	return err
}

// playUnder repeats a run under another policy, with the same seed and salt. Its folder
// lies within parent, on the disk that the user chose, and is gone when it returns.
func (s Spec) playUnder(ctx context.Context, policy route.Variant, parent string) (_ verdict.PolicyOutcome, err error) {
	if ctx.Err() != nil {
		return verdict.PolicyOutcome{}, ctx.Err()
	}
	s.UsePolicy(policy)
	s.ComparePolicies, s.AfterLoad = false, nil
	s.StepLogs = s.StepLogs && len(s.Targets.Require) > 0 // they take long, and only a condition can depend on them
	if s.Out, err = os.MkdirTemp(parent, ".policy-"); err != nil {
		return verdict.PolicyOutcome{}, err
	}
	defer os.RemoveAll(s.Out)
	played, _, err := s.record(ctx, io.Discard)
	if played == nil || err != nil && played.run.Ending.Stop != folder.StopGaveUp {
		return verdict.PolicyOutcome{}, err
	}
	explained, err := played.explain()
	if err != nil {
		return verdict.PolicyOutcome{}, err
	}
	return explained.PolicyOutcome(), nil
}
