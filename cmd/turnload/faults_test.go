package main

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/result/warning"
	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/metrics"
)

const (
	succeeded = `"status":"ok"`
	// smallLoad is light enough for a busy machine under the race detector.
	smallLoad = "srr --rate 20 --warmup 0s --warm-start=false --shrink 64 --think-scale 0.1 --no-hash-ids "
)

// stalling returns a server that leaves one request in five unanswered, and its flag.
func stalling(t *testing.T) (*testenv.Perfect, string) {
	server := (&testenv.Perfect{Before: func(_ http.ResponseWriter, r *http.Request, seen *testenv.Seen) bool {
		if len(seen.Prompt)%5 == 0 {
			<-r.Context().Done()
		}
		return false
	}}).Start(t)
	return server, " --endpoint " + server.URL
}

func TestASignalKeepsEveryRecord(t *testing.T) {
	testenv.Long(t)
	undoNohup()
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP} {
		server, endpoint := stalling(t)
		p := command(t, "", smallLoad+"--duration 1m"+endpoint).start()
		p.waitFor(40, succeeded)
		if err := p.Process.Signal(signal); err != nil {
			t.Fatal(err)
		}
		p.exits(exitInterrupted, "interrupted", "records kept")
		p.hasRecordOf(server)
		s := p.summary()
		if steady := s.Windows.Steady; !s.Interrupted || steady.CancelledCount == 0 || steady.WallClockS >= 60 || s.Warned(warning.SteadyRequestsCut) {
			t.Errorf("after %v: %+v", signal, s)
		}
	}
}

func TestAKilledRunIsRebuiltAndTakesItsSimulatorAlong(t *testing.T) {
	p := command(t, "", smallLoad+"--duration 1m --workers 1").start()
	p.waitFor(20, succeeded)
	run, err := folder.Open(p.dir)
	if err != nil {
		t.Fatal(err)
	}
	if err := p.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	_ = p.Wait() // it returns once the simulator too has let go of standard error
	if testenv.Answers(run.Endpoints[0] + "/health") {
		t.Error("the simulator outlived its parent")
	}

	whole := p.written(succeeded)
	rebuild := exec.Command("sh", "-c", `printf '{"request_id":"torn' >>metrics.jsonl; turnload report .`)
	rebuild.Dir = p.dir
	if output, err := rebuild.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	if s := p.summary(); !s.Interrupted || s.Completed.Steady != whole || s.SessionsArrived == 0 || !s.Warned(warning.RecordsUnreadable) {
		t.Errorf("of %d records: %+v", whole, s)
	}
}

func TestAFileThatCannotGrowStopsTheRun(t *testing.T) {
	_, endpoint := stalling(t)
	p := command(t, "ulimit -f 100", smallLoad+"--duration 1m"+endpoint).start()
	p.exits(exitFailed, "the client cannot write its run folder", "file too large", "records could not be written")
	if s := p.summary(); !s.Interrupted || s.Attempted.Steady != len(p.records()) || s.Completed.Steady < 10 {
		t.Errorf("%+v", s)
	}
}

func TestRealFullDiskLosesNoRecord(t *testing.T) {
	testenv.Real(t)
	disk := t.TempDir()
	if exec.Command("mount", "-t", "tmpfs", "-o", "size=2m", "tmpfs", disk).Run() != nil {
		testenv.Missing(t, "the right to mount a tmpfs")
	}
	t.Cleanup(func() { _ = exec.Command("umount", "-l", disk).Run() }) // if it fails, so does the removal of the folder
	server, endpoint := stalling(t)
	p := commandIn(t, filepath.Join(disk, "run"), "", smallLoad+"--duration 1m"+endpoint).start()
	p.waitFor(20, succeeded)
	filler, err := os.Create(filepath.Join(disk, "filler"))
	if err != nil {
		t.Fatal(err)
	}
	defer filler.Close()
	// One system call: os.File would write again after a short write, and take what the run has set free by then.
	if n, _ := syscall.Write(int(filler.Fd()), make([]byte, 2<<20)); n == 2<<20 {
		t.Fatal("the disk did not fill")
	}
	p.exits(exitFailed, "the client cannot write its run folder", "no space left on device")
	p.hasRecordOf(server)
	if s := p.summary(); !s.Interrupted || s.Cancelled.Steady == 0 || s.Errored.Steady != 0 {
		t.Errorf("%+v", s)
	}
}

func TestRunningOutOfDescriptorsIsTheClientsFault(t *testing.T) {
	testenv.Long(t)
	for _, host := range []string{"127.0.0.1", "localhost"} {
		server, endpoint := stalling(t)
		// Each unanswered request keeps a descriptor.
		p := command(t, "ulimit -n 24", smallLoad+"--rate 40 --duration 2s --drain 0s"+strings.Replace(endpoint, "127.0.0.1", host, 1)).start()
		p.exits(0, "client_limited: The client ran out of file descriptors")
		p.hasRecordOf(server)
		if errors := p.summary().Windows.Steady.Errors; len(errors) != 1 || errors[metrics.KindClientLimit] == 0 {
			t.Errorf("with %s the errors are %v", host, errors)
		}
	}
}

func TestClosedOutputsDoNotEndTheRun(t *testing.T) {
	testenv.Long(t)
	for _, stderrToo := range []bool{false, true} {
		server, endpoint := stalling(t)
		reader, writer, err := os.Pipe()
		if err != nil {
			t.Fatal(err)
		}
		reader.Close()
		defer writer.Close()
		p, says := command(t, "", smallLoad+"--duration 1s --drain 0s"+endpoint), "could not be printed"
		if p.Stdout = writer; stderrToo {
			p.Stderr, says = writer, ""
		}
		p.start().exits(exitFailed, says)
		p.hasRecordOf(server)
		if s := p.summary(); s.Interrupted || s.Windows.Steady.WallClockS != 1 {
			t.Errorf("%+v", s)
		}
	}
}

func TestAStarvedClientSaysSo(t *testing.T) {
	testenv.Long(t)
	// Two requests, with the stall between them, so that no dispatch is late.
	trace := testenv.Lines(t, `{"timestamp":0,"input_length":9,"output_length":1}`, `{"timestamp":2000,"input_length":9,"output_length":1}`)
	p := command(t, "", "replay "+trace+" --time-unit ms --endpoint "+new(testenv.Perfect).Start(t).URL).start()
	p.waitFor(1, succeeded)
	for _, signal := range []syscall.Signal{syscall.SIGSTOP, syscall.SIGCONT} {
		if err := p.Process.Signal(signal); err != nil {
			t.Fatal(err)
		}
		time.Sleep(400 * time.Millisecond)
	}
	p.exits(0, "client_limited: The client ran up to")
}

func TestAServerThatIsDownIsNamed(t *testing.T) {
	address := "127.0.0.1:" + testenv.FreePort(t)
	p := command(t, "", "srr --rate 1 --endpoint "+address).start()
	p.exits(exitFailed, address, "connection refused", "--wait")
	if _, err := os.Stat(p.dir); err == nil {
		t.Error("a run that was never made left its folder")
	}
}

func TestRealWorkerAndProxyAreKilledAndRestarted(t *testing.T) {
	testenv.Real(t)
	worker, proxy := "127.0.0.1:"+testenv.FreePort(t), "127.0.0.1:"+testenv.FreePort(t)
	serve := func(args string) *exec.Cmd {
		cmd := exec.Command("turnload", strings.Fields(args)...)
		testenv.Serve(t, cmd, 1)
		return cmd
	}
	commands := []string{"sim --listen " + worker, fmt.Sprint("proxy --listen ", proxy, " --worker ", worker)}
	servers := []*exec.Cmd{serve(commands[0]), serve(commands[1])}
	p := command(t, "", "srr --rate 5 --warm-start=false --warmup 0s --duration 12s --drain 1s --shrink 4 --think-scale 0.2 --endpoint "+proxy).start()
	for i, symptom := range []string{`"error_kind":"http"`, `"error_kind":"connect"`} {
		p.waitFor(p.written(succeeded)+20, succeeded)
		if err := servers[i].Process.Kill(); err != nil {
			t.Fatal(err)
		}
		p.waitFor(3, symptom)
		serve(commands[i])
	}
	p.waitFor(p.written(succeeded)+20, succeeded)
	p.exits(0, "requests_failed")

	records := p.records()
	for id, r := range records {
		// No turn is lost: each but a session's first follows one that has a record.
		before := fmt.Sprintf("%s:%d:", r.SessionID, r.TurnID-1)
		found := r.TurnID == 1
		for other := range records {
			found = found || strings.HasPrefix(other, before)
		}
		if !found || (r.ErrorKind != nil && *r.ErrorKind == metrics.KindClientLimit) {
			t.Errorf("%s: found the turn before: %v; %v", id, found, r.Error)
		}
	}
	if s := p.summary(); s.Interrupted || s.Windows.Steady.WallClockS != 12 {
		t.Errorf("%+v", s)
	}
}
