package sweep

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"time"
)

// stopTimeout is how long a server gets to end by itself after SIGTERM.
const stopTimeout = 30 * time.Second

// A process is a shell command in a process group of its own, so that it can be
// ended with all that it started, and Ctrl-C does not reach it before the records are written.
type process struct {
	group int
	// ended is closed when the shell has exited, and status then says how.
	ended  chan struct{}
	status error
	// The watchdog ends the group if its input closes without a line, which the
	// kernel sees to even if turnload is killed.
	watchdog      *exec.Cmd
	watchdogInput io.WriteCloser
}

// startProcess runs command in dir with its output appended to the file at logPath.
func startProcess(command, dir string, env []string, logPath string) (*process, error) {
	log, err := os.OpenFile(logPath, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	shell := exec.Command("sh", "-c", command)
	shell.Dir, shell.Stdout, shell.Stderr = dir, log, log
	shell.Env, shell.SysProcAttr = append(shell.Environ(), env...), &syscall.SysProcAttr{Setpgid: true}
	if err := shell.Start(); err != nil {
		return nil, err
	}
	p := &process{group: shell.Process.Pid, ended: make(chan struct{})}
	go func() {
		p.status = cmp.Or(shell.Wait(), errors.New("exit status 0; a server must stay in the foreground"))
		close(p.ended)
	}()

	p.watchdog = exec.Command("sh", "-c", `read -r _ || kill -s TERM -- "-$0"`, strconv.Itoa(p.group))
	p.watchdog.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	p.watchdogInput, err = p.watchdog.StdinPipe()
	if err == nil {
		err = p.watchdog.Start()
	}
	if err != nil {
		_ = syscall.Kill(-p.group, syscall.SIGKILL) // the error to report is the first
		return nil, err
	}
	return p, nil
}

// stop returns when the group has ended, so that its ports and GPUs are free for the next run.
func (p *process) stop() {
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		gone := syscall.Kill(-p.group, signal) != nil
		for deadline := time.Now().Add(stopTimeout); !gone && time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
			// Where turnload is a container's first process, it must reap the orphans.
			select {
			case <-p.ended:
				_, _ = syscall.Wait4(-p.group, nil, syscall.WNOHANG, nil)
			default:
			}
			gone = syscall.Kill(-p.group, 0) != nil
		}
		if gone {
			break
		}
	}
	fmt.Fprintln(p.watchdogInput)
	_ = p.watchdog.Wait() // it has no more to do, however it ended
}
