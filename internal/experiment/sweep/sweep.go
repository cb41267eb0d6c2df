package sweep

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sync/errgroup"

	"github.com/turnload/turnload/internal/experiment/run"
	"github.com/turnload/turnload/internal/files"
	"github.com/turnload/turnload/internal/model/route"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/result/summary"
)

// A Sweep is the runs of a plan, in order.
type Sweep struct {
	dir   string
	cells []Cell
	steps []step
	gate  run.IdleGate
	// mu guards the outcomes of the steps, and the terminal, while virtual runs go side by side.
	mu sync.Mutex
	// keptCold reports that keepColdStart overrode the default.
	keptCold bool
}

// A step is one run. A plan may have a million, so its spec is made when it is needed.
type step struct {
	cell, repeat int
	done         bool
	err          error
}

func runFolder(repeat int) string { return "run-" + strconv.Itoa(repeat+1) }

func (s *Sweep) folder(step *step) string {
	return filepath.Join(s.dir, s.cells[step.cell].Name, runFolder(step.repeat))
}

func (s *Sweep) spec(step *step) run.Spec {
	spec := s.cells[step.cell].spec
	spec.Seed += int64(step.repeat)
	spec.Out = s.folder(step)
	spec.Give("seed")
	return spec
}

// Prepare loads a plan's cells, lays out their runs within dir, and finds those that are already done.
//
// Each repeat has a seed of its own, which all cells share so that they meet
// the same arrivals. Every other repeat takes the cells in reverse, so that a
// drift of the cluster does not pass for a difference between them.
func Prepare(ctx context.Context, dir string, plan *Plan, version string, getenv func(string) string) (*Sweep, error) {
	if err := plan.load(ctx, version, getenv); err != nil {
		return nil, err
	}
	cells, repeats := plan.Cells, plan.Repeats
	s := &Sweep{dir: dir, cells: cells}
	s.keepColdStart()
	s.steps = make([]step, repeats*len(cells))
	var errs []error
	for i, cell := range cells {
		begun := files.Exists(filepath.Join(dir, cell.Name))
		sameServers := cell.Servers.comparison()
		for repeat := range repeats {
			place := i
			if repeat%2 == 1 {
				place = len(cells) - 1 - i
			}
			step := &s.steps[repeat*len(cells)+place]
			step.cell, step.repeat = i, repeat
			if begun {
				var err error
				step.done, err = isDone(new(s.spec(step)), sameServers)
				errs = append(errs, err)
			}
		}
	}
	return s, errors.Join(errs...)
}

// keepColdStart has a sweep that began cold, where the default is warm, go on so.
// Its remaining runs could not be compared with the others if they did not.
func (s *Sweep) keepColdStart() {
	warmByDefault := func(spec *run.Spec) bool { return spec.WarmStart && !spec.IsGiven("warm-start") }
	for i := range s.cells {
		first, err := folder.Open(s.folder(&step{cell: i}))
		s.keptCold = s.keptCold || err == nil && !first.WarmStart && warmByDefault(&s.cells[i].spec)
	}
	for i := range s.cells {
		if spec := &s.cells[i].spec; s.keptCold && warmByDefault(spec) {
			spec.WarmStart = false
			spec.Give("warm-start")
		}
	}
}

// openDone returns the run in a folder if it was played to its end with some success.
func openDone(dir string) *folder.Run {
	run, err := folder.Open(dir)
	if err != nil || run.Ending == nil || run.Ending.Interrupted || run.Ending.Stop != "" {
		return nil
	}
	if figures, err := summary.Read(run, nil); err != nil || figures.Successes() == 0 {
		return nil
	}
	return run
}

// isDone reports whether a run's folder holds that very run, done. Another run that is done is an error.
func isDone(spec *run.Spec, sameServers func(folder.Servers) bool) (bool, error) {
	earlier := openDone(spec.Out)
	if earlier == nil {
		return false, nil // whatever is there is set aside, and the run is made again
	}
	changes := spec.ChangesSince(earlier.Setup)
	if earlier.Seed != spec.Seed {
		changes = append(changes, "seed")
	}
	if earlier.Trace.Digest != spec.Workload.Digest {
		changes = append(changes, "the trace's content")
	}
	if slices.Contains(changes, "policy") && !spec.IsGiven("policy") && earlier.Cluster != nil && earlier.Cluster.Routing.Policy != "" {
		return false, fmt.Errorf("%[1]s was routed by %[2]s, and the plan leaves the policy to the default, %[3]s; add 'policy: %[2]s' to the plan, or choose another --out",
			spec.Out, earlier.Cluster.Routing.Policy, route.DefaultPolicy)
	}
	if len(changes) > 0 {
		return false, fmt.Errorf("%s was run with other settings than the plan now has (%s); remove it, or choose another --out", spec.Out, strings.Join(changes, ", "))
	}
	if !sameServers(earlier.Servers()) {
		return false, fmt.Errorf("%s was run on servers with other commands or variables than the plan now has; remove it, or choose another --out", spec.Out)
	}
	return true, nil
}

// Run makes the runs that are not done. A run that fails costs only itself, and is the error of its cell.
func (s *Sweep) Run(ctx context.Context, stderr io.Writer) error {
	unlock, err := lock(s.dir)
	if err != nil {
		return err
	}
	defer unlock()
	if err := s.saveRecord(); err != nil {
		return err
	}
	// Virtual runs cannot disturb each other, so they go side by side, and before all others.
	var virtual errgroup.Group
	virtual.SetLimit(runtime.GOMAXPROCS(0))
	for i := range s.steps {
		if s.cells[s.steps[i].cell].spec.Virtual && ctx.Err() == nil {
			virtual.Go(func() error {
				var output bytes.Buffer
				s.runStep(ctx, i, &output)
				s.mu.Lock()
				defer s.mu.Unlock()
				_, err := output.WriteTo(stderr)
				return err
			})
		}
	}
	_ = virtual.Wait() // a closed terminal costs no result
	for i := range s.steps {
		if !s.cells[s.steps[i].cell].spec.Virtual {
			s.runStep(ctx, i, stderr)
		}
	}
	if ctx.Err() != nil {
		return errors.New("interrupted; the same command takes the sweep up again, and 'turnload report' compares the runs so far")
	}
	return nil
}

func (s *Sweep) runStep(ctx context.Context, i int, stderr io.Writer) {
	step := &s.steps[i]
	if step.done || ctx.Err() != nil {
		return
	}
	label := fmt.Sprintf("%s, repeat %d", s.cells[step.cell].Name, step.repeat+1)
	fmt.Fprintf(stderr, "\n=== %s (run %d of %d)\n", label, i+1, len(s.steps))
	err := s.cells[step.cell].play(ctx, s.spec(step), &s.gate, stderr)
	if err != nil && ctx.Err() != nil {
		return // an interrupted run is still to make
	} else if err != nil {
		fmt.Fprintf(stderr, "%s failed: %v\n", label, err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	step.done, step.err = err == nil, err
	if err := s.saveRecord(); err != nil {
		fmt.Fprintf(stderr, "'turnload report' will miss this run until the sweep is resumed: %v\n", err)
	}
}

func (c *Cell) play(ctx context.Context, spec run.Spec, gate *run.IdleGate, stderr io.Writer) error {
	if err := setAside(spec.Out); err != nil {
		return err
	}
	if len(c.Servers.Commands) > 0 {
		var died context.CancelCauseFunc
		ctx, died = context.WithCancelCause(ctx)
		defer died(nil)
		stop, err := c.Servers.start(ctx, died, &spec, c.Name, stderr)
		if err != nil {
			return err
		}
		defer stop() //nolint:errcheck // a run that got as far as its load has this error
		// The servers end before the report, so that their step logs are whole. They
		// get a new gate, as they need not be as quick as those of the last run.
		spec.AfterLoad, gate = stop, new(run.IdleGate)
	}
	if err := gate.Wait(ctx, &spec, stderr); err != nil {
		return err
	}
	result, err := run.Execute(ctx, spec, stderr)
	if err != nil {
		return err
	}
	return run.CheckSuccess(result)
}

// setAside renames the folder of a run that was stopped, so that its records are not lost.
func setAside(dir string) error {
	for n := 1; files.Exists(dir); n++ {
		if aside := filepath.Join(filepath.Dir(dir), fmt.Sprintf("stopped-%d-%s", n, filepath.Base(dir))); !files.Exists(aside) {
			return os.Rename(dir, aside)
		}
	}
	return nil
}

// lock keeps a second sweep from taking this one's run in progress for a stopped one.
func lock(dir string) (unlock func(), err error) {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return nil, err
	}
	file, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	// A file system without locks gives another error, and is trusted.
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); errors.Is(err, syscall.EWOULDBLOCK) {
		file.Close()
		return nil, fmt.Errorf("another sweep is running in %s", dir)
	}
	return func() { file.Close() }, nil
}
