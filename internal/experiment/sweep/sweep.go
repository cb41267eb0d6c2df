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

	"github.com/turnload/turnload/internal/experiment/run"
	"github.com/turnload/turnload/internal/result/compare"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/result/report"
	"github.com/turnload/turnload/internal/result/summary"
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
	// keptCold reports that keepColdStart overrode the default.
	keptCold bool
}

// A step is one run. A plan may have a million, so its spec is made when it is needed.
type step struct {
	cell, repeat int
	done         bool
	err          error
}

func (s *Sweep) folder(step *step) string {
	return filepath.Join(s.dir, s.setups[step.cell].Name, "run-"+strconv.Itoa(step.repeat+1))
}

func (s *Sweep) spec(step *step) run.Spec {
	spec := s.setups[step.cell].Spec
	spec.Seed += int64(step.repeat)
	spec.Out = s.folder(step)
	spec.CommandLine = run.WithFlag(spec.CommandLine, "seed", fmt.Sprint(spec.Seed))
	return spec
}

// Prepare lays out the runs within dir and finds those that are already done.
//
// Each repeat has a seed of its own, which all cells share so that they meet
// the same arrivals. Every other repeat takes the cells in reverse, so that a
// drift of the cluster does not pass for a difference between them.
func Prepare(dir string, setups []Setup, repeats int) (*Sweep, error) {
	setups = slices.Clone(setups)
	s := &Sweep{dir: dir, setups: setups, cells: make([]compare.Cell, len(setups))}
	s.keepColdStart()
	s.steps = make([]step, repeats*len(setups))
	var errs []error
	for i, setup := range setups {
		s.cells[i].Name = setup.Name
		_, notBegun := os.Stat(filepath.Join(dir, setup.Name))
		sameServers := setup.Servers.comparison()
		for repeat := range repeats {
			place := i
			if repeat%2 == 1 {
				place = len(setups) - 1 - i
			}
			step := &s.steps[repeat*len(setups)+place]
			step.cell, step.repeat = i, repeat
			if notBegun == nil {
				var err error
				step.done, err = isDone(new(s.spec(step)), sameServers)
				errs = append(errs, err)
			}
		}
	}
	return s, errors.Join(errs...)
}

func isWarmStartFlag(word string) bool {
	return word == "--warm-start" || strings.HasPrefix(word, "--warm-start=")
}

// keepColdStart has a sweep that began cold, where the default is warm, go on so.
// Its remaining runs could not be compared with the others if they did not.
func (s *Sweep) keepColdStart() {
	warmByDefault := func(spec *run.Spec) bool {
		return spec.WarmStart && !slices.ContainsFunc(spec.CommandLine, isWarmStartFlag)
	}
	for i := range s.setups {
		first, err := folder.Open(s.folder(&step{cell: i}))
		s.keptCold = s.keptCold || err == nil && !first.Settings.WarmStart && warmByDefault(&s.setups[i].Spec)
	}
	for i := range s.setups {
		if spec := &s.setups[i].Spec; s.keptCold && warmByDefault(spec) {
			spec.WarmStart, spec.CommandLine = false, run.WithFlag(spec.CommandLine, "warm-start", "false")
		}
	}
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
	// --warm-start is compared by its effect, which its default may decide.
	flags := func(line []string) []string {
		return slices.DeleteFunc(slices.Clone(line), isWarmStartFlag)
	}
	if !slices.EqualFunc(flags(earlier.CommandLine), flags(spec.CommandLine), sameFlag) || earlier.Trace.Digest != spec.Trace.Digest ||
		!reflect.DeepEqual(earlier.Trace.Transform, spec.Transform) {
		return false, fmt.Errorf("%s was run with other settings or another trace than the plan now has; remove it, or choose another --out", spec.Out)
	}
	if earlier.Settings.WarmStart != spec.WarmStart {
		return false, fmt.Errorf("%s was run with warm-start: %v, unlike its cell now; set that in the plan, or choose another --out", spec.Out, earlier.Settings.WarmStart)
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
	var length, simulated float64 // seconds, which may be more than a Duration holds
	leftOfCell := make([]int, len(s.setups))
	for _, step := range s.steps {
		if !step.done {
			left++
			leftOfCell[step.cell]++
		}
	}
	// The first seed stands for all: an estimate draws a warm start's whole past.
	for i, setup := range s.setups {
		if leftOfCell[i] == 0 {
			continue
		}
		if seconds := float64(leftOfCell[i]) * setup.Spec.Estimate().Seconds(); setup.Spec.Virtual {
			simulated += seconds
		} else {
			length += seconds
		}
	}
	text := fmt.Sprintf("Sweep in %s: %s, %s", s.dir, units.Counted(len(s.cells), "cell"), units.Counted(len(s.steps), "run"))
	if left < len(s.steps) {
		text += fmt.Sprintf(", of which %d are done and kept", len(s.steps)-left)
	}
	if length > 0 || simulated == 0 {
		text += fmt.Sprintf("; about %v to go", roughly(length))
	}
	if simulated > 0 {
		text += fmt.Sprintf("; %v of simulated time to go", roughly(simulated))
	}
	if slices.ContainsFunc(s.setups, func(setup Setup) bool { return len(setup.Servers.Commands) > 0 }) {
		text += ", and the time that servers take to start"
	}
	if s.keptCold {
		text += ". It began with cold starts, and goes on so; with another --out it would start warm"
	}
	return text + "."
}

func roughly(seconds float64) string {
	const year = 365 * 24 * 3600
	if seconds > 2*year {
		return units.Number(seconds/year) + " years"
	}
	return folder.Duration(seconds).Round(time.Second).String()
}

// Run makes the runs that are not done, and returns the cells to compare. A run
// that fails costs only itself, and is the error of its cell.
func (s *Sweep) Run(ctx context.Context, stderr io.Writer) ([]compare.Cell, error) {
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
		if s.setups[s.steps[i].cell].Spec.Virtual && ctx.Err() == nil {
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
		if !s.setups[step.cell].Spec.Virtual {
			s.runStep(ctx, i, &gate, stderr)
		}
		if cell := &s.cells[step.cell]; step.done {
			cell.Dirs = append(cell.Dirs, s.folder(step))
		} else {
			cell.Err = step.err
		}
	}
	if ctx.Err() != nil {
		return nil, errors.New("interrupted; the same command takes the sweep up again")
	}
	return s.cells, nil
}

// Save writes the comparison of the cells into the sweep's folder.
func (s *Sweep) Save(table *compare.Table) error {
	return errors.Join(folder.WriteJSON(filepath.Join(s.dir, resultFile), table), report.WriteComparison(filepath.Join(s.dir, PageFile), table))
}

func (s *Sweep) runStep(ctx context.Context, i int, gate *run.IdleGate, stderr io.Writer) {
	step := &s.steps[i]
	if step.done || ctx.Err() != nil {
		return
	}
	label := fmt.Sprintf("%s, repeat %d", s.setups[step.cell].Name, step.repeat+1)
	fmt.Fprintf(stderr, "\n=== %s (run %d of %d)\n", label, i+1, len(s.steps))
	step.err = s.setups[step.cell].play(ctx, s.spec(step), gate, stderr)
	step.done = step.err == nil
	if !step.done && ctx.Err() == nil {
		fmt.Fprintf(stderr, "%s failed: %v\n", label, step.err)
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
