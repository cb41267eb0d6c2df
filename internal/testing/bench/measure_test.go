package bench

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/turnload/turnload/internal/result/verdict"
	"github.com/turnload/turnload/internal/testing/testenv"
)

// A cost is what a process used from its start to its end.
type cost struct {
	cpu     time.Duration
	peakMiB float64
}

func (c *cost) add(other cost) { c.cpu, c.peakMiB = c.cpu+other.cpu, max(c.peakMiB, other.peakMiB) }

func measure(b *testing.B, cmd *exec.Cmd) cost {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	if err := cmd.Run(); err != nil {
		b.Fatalf("%v: %v\n%s", cmd.Args, err, stderr.Bytes())
	}
	state := cmd.ProcessState
	peak := float64(state.SysUsage().(*syscall.Rusage).Maxrss) / 1024
	if runtime.GOOS == "darwin" { // it counts bytes
		peak /= 1024
	}
	return cost{state.UserTime() + state.SystemTime(), peak}
}

// withServer returns the load with a server of its own.
func (l load) withServer(b *testing.B) load {
	l.Address = testenv.Serve(b, l.peer("server"), 1)[0]
	return l
}

// writeTrace gives each session blocks of its own, and each turn the last one's prompt and reply.
func (l load) writeTrace(b *testing.B) string {
	const blockSize = 512
	path := filepath.Join(b.TempDir(), "trace.jsonl")
	file, err := os.Create(path)
	if err != nil {
		b.Fatal(err)
	}
	defer file.Close()
	for session := range l.Sessions {
		for turn := range l.Turns {
			input := l.Input + turn*l.Output
			ids := []byte{' '}
			for block := range input / blockSize {
				ids = append(strconv.AppendInt(ids, int64(session<<20+block), 10), ',')
			}
			fmt.Fprintf(file, `{"session_id":%d,"chat_id":%d,"timestamp":%f,"time_to_parent_chat":0,"input_length":%d,"output_length":%d,"block_size":%d,"hash_ids":[%s]}`+"\n",
				session, session*l.Turns+turn, l.startOf(session).Seconds()+float64(turn), input, l.Output, blockSize, ids[:len(ids)-1])
		}
	}
	return path
}

// replay runs the whole command: loading, the load itself, and the report.
func (l load) replay(b *testing.B, turnload string) (cost, *verdict.Summary) {
	return l.replayInto(b, turnload, filepath.Join(b.TempDir(), "run"))
}

func (l load) replayInto(b *testing.B, turnload, dir string) (cost, *verdict.Summary) {
	var stdout bytes.Buffer
	cmd := exec.Command(turnload, "replay", l.writeTrace(b), "--endpoint", l.Address, "--json", "--out", dir)
	cmd.Stdout = &stdout
	used := measure(b, cmd)
	var summary verdict.Summary
	if err := json.Unmarshal(stdout.Bytes(), &summary); err != nil || summary.Completed.Steady != l.Sessions*l.Turns {
		b.Fatalf("not every request succeeded (%v): %s", err, stdout.Bytes())
	}
	return used, &summary
}
