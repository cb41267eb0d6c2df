package sweep

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/turnload/turnload/internal/load/workload"
	"github.com/turnload/turnload/internal/result/compare"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/result/report"
	"github.com/turnload/turnload/internal/result/summary"
	"github.com/turnload/turnload/internal/run"
	"github.com/turnload/turnload/internal/units"
)

// The files of a sweep's folder, beside a folder for each cell.
const (
	resultFile = "sweep.json"
	PageFile   = "sweep.html"
)

// A Setup is a cell, ready to run.
type Setup struct {
	Name    string
	Spec    run.Spec
	Servers Servers
}

// A Sweep is the runs of a plan, in order.
type Sweep struct {
	dir    string
	setups []Setup
	cells  []compare.Cell
	steps  []step
}

type step struct {
	cell  int
	label string
	spec  run.Spec
	done  bool
	err   error
}

// Prepare lays out the runs within dir and finds those that are already done.
//
// Each repeat has a seed of its own, which all cells share so that they meet
// the same arrivals. Every other repeat takes the cells in reverse, so that a
// drift of the cluster does not pass for a difference between them.
func Prepare(dir string, setups []Setup, repeats int) (*Sweep, error) {
	s := &Sweep{dir: dir, setups: setups, cells: make([]compare.Cell, len(setups))}
	var sameServers []func(folder.Servers) bool
	for _, setup := range setups {
		sameServers = append(sameServers, setup.Servers.comparison())
	}
	var errs []error
	for repeat := range repeats {
		first := len(s.steps)
		for i, setup := range setups {
			s.cells[i].Name = setup.Name
			spec := setup.Spec
			spec.Seed += int64(repeat)
			spec.Out = filepath.Join(dir, setup.Name, "run-"+strconv.Itoa(repeat+1))
			spec.CommandLine = run.WithFlag(spec.CommandLine, "seed", fmt.Sprint(spec.Seed))
			done, err := isDone(&spec, sameServers[i])
			errs = append(errs, err)
			s.steps = append(s.steps, step{cell: i, label: fmt.Sprintf("%s, repeat %d", setup.Name, repeat+1), spec: spec, done: done})
		}
		if repeat%2 == 1 {
			slices.Reverse(s.steps[first:])
		}
	}
	return s, errors.Join(errs...)
}

// isDone reports whether a run's folder holds that very run, played to its end with some success.
func isDone(spec *run.Spec, sameServers func(folder.Servers) bool) (bool, error) {
	earlier, err := folder.Open(spec.Out)
	if err != nil || earlier.Ending == nil || earlier.Ending.Interrupted || earlier.Ending.Stop != "" {
		return false, nil //nolint:nilerr // whatever is there is set aside, and the run is made again
	}
	if summary, err := summary.Summarize(earlier, nil); err != nil || summary.Successes() == 0 {
		return false, nil //nolint:nilerr // likewise
	}
	if !slices.EqualFunc(earlier.CommandLine, spec.CommandLine, sameFlag) || earlier.Trace.Digest != workload.Reveal(spec.Trace).Digest ||
		!reflect.DeepEqual(earlier.Trace.Transform, spec.Transform) {
		return false, fmt.Errorf("%s was run with other settings or another trace than the plan now has; remove it, or choose another --out", spec.Out)
	}
	// An engine profile may have changed under its name.
	if cluster := earlier.Settings.Cluster; cluster != nil && spec.Server.BuiltIn() && !reflect.DeepEqual(cluster.Simulator, spec.Server.Cluster.Simulator) {
		return false, fmt.Errorf("%s was run on another simulator than the plan now has; remove it, or choose another --out", spec.Out)
	}
	if !sameServers(earlier.Servers()) {
		return false, fmt.Errorf("%s was run on servers with other commands or variables than the plan now has; remove it, or choose another --out", spec.Out)
	}
	return true, nil
}

// sameFlag compares a word of an earlier command line with today's. The first
// release hid less of --extra-body, and had one name for a trace's block size.
func sameFlag(earlier, now string) bool {
	if strings.HasPrefix(now, "--extra-body=") {
		return matchesHidden(now, earlier)
	}
	return earlier == now || earlier == strings.Replace(now, "--trace-block-size=", "--block-size=", 1)
}

// DescribeServers says what each cell starts, and which key it sends. It quotes no command and no value.
func (s *Sweep) DescribeServers() string {
	var text strings.Builder
	for _, setup := range s.setups {
		if count := len(setup.Servers.Commands); count > 0 {
			fmt.Fprintf(&text, "%s runs %s for each run", setup.Name, units.Counted(count, "shell command"))
			separator := ", with "
			for _, variable := range setup.Servers.Env {
				name, _, _ := strings.Cut(variable, "=")
				text.WriteString(separator + name)
				separator = ", "
			}
			text.WriteString("\n")
		}
		if key := setup.Spec.Server.DescribeKey(setup.Spec.Server.Addresses()); key != "" {
			fmt.Fprintf(&text, "%s: %s\n", setup.Name, key)
		}
	}
	return text.String()
}

// Describe says what is left to do.
func (s *Sweep) Describe() string {
	var left int
	var length, simulated time.Duration
	for _, step := range s.steps {
		if step.done {
			continue
		}
		left++
		if step.spec.Virtual {
			simulated += step.spec.Estimate()
		} else {
			length += step.spec.Estimate()
		}
	}
	text := fmt.Sprintf("Sweep in %s: %s, %s", s.dir, units.Counted(len(s.cells), "cell"), units.Counted(len(s.steps), "run"))
	if left < len(s.steps) {
		text += fmt.Sprintf(", of which %d are done and kept", len(s.steps)-left)
	}
	if length > 0 || simulated == 0 {
		text += fmt.Sprintf("; about %v to go", length.Round(time.Second))
	}
	if simulated > 0 {
		text += fmt.Sprintf("; %v of simulated time to go", simulated.Round(time.Second))
	}
	if slices.ContainsFunc(s.setups, func(setup Setup) bool { return len(setup.Servers.Commands) > 0 }) {
		text += ", and the time that servers take to start"
	}
	return text + "."
}

// Run makes the runs that are not done, and writes the comparison of all. A run
// that fails costs only itself, and is the error of its cell.
func (s *Sweep) Run(ctx context.Context, stderr io.Writer) (*compare.Table, error) {
	unlock, err := lock(s.dir)
	if err != nil {
		return nil, err
	}
	defer unlock()
	// Virtual runs cannot disturb each other, so they go side by side, and before all others.
	var virtual errgroup.Group
	virtual.SetLimit(runtime.GOMAXPROCS(0))
	var terminal sync.Mutex
	for i := range s.steps {
		if s.steps[i].spec.Virtual {
			virtual.Go(func() error {
				var output bytes.Buffer
				s.runStep(ctx, i, new(run.IdleGate), &output)
				terminal.Lock()
				defer terminal.Unlock()
				_, err := output.WriteTo(stderr)
				return err
			})
		}
	}
	_ = virtual.Wait() // a closed terminal costs no result
	var gate run.IdleGate
	for i := range s.steps {
		step := &s.steps[i]
		if !step.spec.Virtual {
			s.runStep(ctx, i, &gate, stderr)
		}
		if cell := &s.cells[step.cell]; step.done {
			cell.Dirs = append(cell.Dirs, step.spec.Out)
		} else {
			cell.Err = step.err
		}
	}
	if ctx.Err() != nil {
		return nil, errors.New("interrupted; the same command takes the sweep up again")
	}
	table := compare.Cells(s.cells)
	return table, errors.Join(folder.WriteJSON(filepath.Join(s.dir, resultFile), table), report.WriteComparison(filepath.Join(s.dir, PageFile), table))
}

func (s *Sweep) runStep(ctx context.Context, i int, gate *run.IdleGate, stderr io.Writer) {
	step := &s.steps[i]
	if step.done || ctx.Err() != nil {
		return
	}
	fmt.Fprintf(stderr, "\n=== %s (run %d of %d)\n", step.label, i+1, len(s.steps))
	step.err = s.setups[step.cell].play(ctx, step.spec, gate, stderr)
	step.done = step.err == nil
	if !step.done && ctx.Err() == nil {
		fmt.Fprintf(stderr, "%s failed: %v\n", step.label, step.err)
	}
}

func (s *Setup) play(ctx context.Context, spec run.Spec, gate *run.IdleGate, stderr io.Writer) error {
	if err := setAside(spec.Out); err != nil {
		return err
	}
	if len(s.Servers.Commands) > 0 {
		var died context.CancelCauseFunc
		ctx, died = context.WithCancelCause(ctx)
		defer died(nil)
		stop, err := s.Servers.start(ctx, died, &spec, s.Name, stderr)
		if err != nil {
			return err
		}
		defer stop() //nolint:errcheck // a run that got as far as its load has this error
		// They end before the report, so that their step logs are whole. And
		// they owe no likeness to the servers of the last run.
		spec.Server.AfterLoad, gate = stop, new(run.IdleGate)
	}
	if err := gate.Wait(ctx, spec.Server, stderr); err != nil {
		return err
	}
	spec.Warnings = gate.Warnings
	result, err := run.Execute(ctx, spec, stderr)
	if err != nil {
		return err
	}
	return result.Unsuccessful()
}

// setAside renames the folder of a run that was stopped, so that its records are not lost.
func setAside(dir string) error {
	if _, err := os.Lstat(dir); err != nil {
		return nil //nolint:nilerr // nothing is in the way
	}
	for n := 1; ; n++ {
		aside := filepath.Join(filepath.Dir(dir), fmt.Sprintf("stopped-%d-%s", n, filepath.Base(dir)))
		if _, err := os.Lstat(aside); err != nil {
			return os.Rename(dir, aside)
		}
	}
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
