package run

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/turnload/turnload/internal/model/cluster"
	"github.com/turnload/turnload/internal/schema"
)

// childStopTime is how long a child gets to close its logs.
const childStopTime = 10 * time.Second

// A child is the simulator or the proxy in a process of its own, so that it does
// not share the client's scheduler. It stops when its standard input closes,
// which the kernel sees to even if this process is killed.
type child struct {
	name  string
	cmd   *exec.Cmd
	stdin io.WriteCloser
	urls  []string
	// alive ends when the child has closed its output, whose last line is then in report.
	alive  context.Context
	report []byte
	// changes has those that events make to its workers, until stopping is closed.
	changes  chan schema.EventRow
	stopping chan struct{}
}

// ChildCommand is the hidden command that reads a ChildSpec and serves it.
const ChildCommand = "serve-cluster"

// A ChildSpec is what a child reads from its standard input, as JSON. Arguments
// would show the workers' credentials in the process list.
type ChildSpec struct {
	Cluster cluster.Config `json:"cluster"`
	LogDir  string         `json:"log_dir"` // empty for no logs
	// Seed is that of the Cluster's router, which its JSON leaves out.
	Seed uint64 `json:"seed"`
	// Plan waits for a second value on the standard input: the time at which the steady window starts.
	// The child then prints each change to a worker as a ChildEvent.
	Plan cluster.Plan `json:"plan"`
}

// A ChildEvent is a line of a child's output.
type ChildEvent struct {
	Row *schema.EventRow `json:"event_row"`
}

// startChild starts a cluster, and waits for its URLs: the proxy's, then those of simulated workers.
func startChild(ctx context.Context, spec ChildSpec, stderr io.Writer) (*child, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	c, urls := &child{name: "turnload proxy", cmd: exec.Command(self, ChildCommand)}, 1
	c.changes, c.stopping = make(chan schema.EventRow), make(chan struct{})
	if spec.Cluster.Simulator != nil {
		c.name, urls = "turnload sim", 1+spec.Cluster.WorkerCount()
	}
	// In a group of its own, Ctrl-C does not reach it before the records are written.
	c.cmd.SysProcAttr, c.cmd.Stderr = &syscall.SysProcAttr{Setpgid: true}, stderr
	if t, ok := stderr.(Terminal); ok && t.File() != nil {
		c.cmd.Stderr = t.File() // the child escapes its own words, and may outlast this process by a moment
	}
	c.stdin, err = c.cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	stdout, err := c.cmd.StdoutPipe()
	if err == nil {
		err = c.cmd.Start()
	}
	if err != nil {
		return nil, fmt.Errorf("starting %s: %w", c.name, err)
	}
	defer context.AfterFunc(ctx, func() { c.stdin.Close() })()
	_ = json.NewEncoder(c.stdin).Encode(spec) // a child that could not be told prints no URL
	lines := bufio.NewScanner(stdout)
	for len(c.urls) < urls && lines.Scan() {
		c.urls = append(c.urls, lines.Text())
	}
	var ended context.CancelFunc
	c.alive, ended = context.WithCancel(context.Background())
	go func() {
		defer ended()
		for lines.Scan() {
			c.hear([]byte(lines.Text()))
		}
	}()
	if len(c.urls) < urls {
		_, err := c.stop()
		return nil, fmt.Errorf("%s did not start: %w", c.name, cmp.Or(context.Cause(ctx), err, io.ErrUnexpectedEOF))
	}
	return c, nil
}

func (c *child) hear(line []byte) {
	var event ChildEvent
	if json.Unmarshal(line, &event) != nil || event.Row == nil {
		c.report = line
		return
	}
	select {
	case c.changes <- *event.Row:
	case <-c.stopping:
	}
}

// schedule has the events of the child's Plan count from a time.
func (c *child) schedule(steady time.Time) {
	_ = json.NewEncoder(c.stdin).Encode(steady) // a child that has ended stops the run
}

// stop ends the child, and returns the p99 of its steps' lateness if it reports one.
func (c *child) stop() (lateness *float64, err error) {
	close(c.stopping)
	c.stdin.Close()
	defer time.AfterFunc(childStopTime, func() { _ = c.cmd.Process.Kill() }).Stop()
	var report struct {
		LatenessP99S *float64 `json:"lateness_p99_s"`
	}
	<-c.alive.Done()
	_ = json.Unmarshal(c.report, &report) // a child that died, or a proxy, has none
	if err := c.cmd.Wait(); err != nil {
		return report.LatenessP99S, fmt.Errorf("%s: %w", c.name, err)
	}
	return report.LatenessP99S, nil
}
