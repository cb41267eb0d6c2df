package bench

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/turnload/turnload/internal/result/verdict"
	"github.com/turnload/turnload/internal/testing/testenv"
)

// A cost adds up the runs of a process.
type cost testenv.Cost

func (c *cost) add(run testenv.Cost) { c.CPU, c.PeakMiB = c.CPU+run.CPU, max(c.PeakMiB, run.PeakMiB) }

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
func (l load) replay(b *testing.B, turnload string) (testenv.Cost, *verdict.Summary) {
	return l.replayInto(b, turnload, filepath.Join(b.TempDir(), "run"))
}

func (l load) replayInto(b *testing.B, turnload, dir string) (testenv.Cost, *verdict.Summary) {
	var stdout bytes.Buffer
	cmd := exec.Command(turnload, "replay", l.writeTrace(b), "--endpoint", l.Address, "--json", "--out", dir)
	cmd.Stdout = &stdout
	used := testenv.Measure(b, cmd)
	var summary verdict.Summary
	if err := json.Unmarshal(stdout.Bytes(), &summary); err != nil || summary.Completed.Steady != l.Sessions*l.Turns {
		b.Fatalf("not every request succeeded (%v): %s", err, stdout.Bytes())
	}
	return used, &summary
}
