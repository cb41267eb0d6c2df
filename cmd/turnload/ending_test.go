package main

import (
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/testing/testenv"
)

func (p *process) endsFor(reason folder.Stop) {
	p.t.Helper()
	run, err := folder.Open(p.dir)
	if err != nil || run.Ending == nil || run.Ending.Stop != reason {
		p.t.Fatalf("the run is %+v (%v), want the reason %q", run, err, reason)
	}
}

func TestAHangupIsIgnoredUnderNohup(t *testing.T) {
	testenv.Long(t)
	p := command(t, "trap '' HUP", smallLoad+"--duration 2s --drain 0s --endpoint "+new(testenv.Perfect).Start(t).URL).start()
	p.waitFor(1, succeeded)
	if err := p.Process.Signal(syscall.SIGHUP); err != nil {
		t.Fatal(err)
	}
	p.exits(0)
	p.endsFor("")
}

// undoNohup lets hangups reach the test's commands. They would inherit that a signal is ignored, but not a handler.
func undoNohup() {
	if signal.Ignored(syscall.SIGHUP) {
		signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP)
	}
}

func TestASecondHangupDoesNotCutTheSummaryOff(t *testing.T) {
	undoNohup()
	p := command(t, "", smallLoad+"--duration 1m --workers 1").start()
	p.waitFor(1, succeeded)
	testenv.Eventually(t, "the summary", func() bool {
		_, err := os.Stat(filepath.Join(p.dir, folder.SummaryFile))
		_ = p.Process.Signal(syscall.SIGHUP) // it may have ended
		return err == nil
	})
	p.exits(exitInterrupted)
	p.endsFor(folder.StopInterrupted)
}

func TestASignalThatComesTwiceCountsOnce(t *testing.T) {
	p := command(t, "", smallLoad+"--duration 1m --workers 1").start()
	p.waitFor(1, succeeded)
	for start := time.Now(); time.Since(start) < 20*time.Millisecond; {
		_ = p.Process.Signal(syscall.SIGTERM) // it may have ended
	}
	p.exits(exitInterrupted)
	p.endsFor(folder.StopInterrupted)
}

func TestARunStopsWhenItsSimulatorDies(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("it finds the child in /proc")
	}
	p := command(t, "", smallLoad+"--duration 10m --workers 1").start()
	p.waitFor(1, succeeded)
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", p.Process.Pid)) // the pattern is valid
	if len(lists) == 0 {
		t.Skip("this kernel lists no children")
	}
	for _, list := range lists {
		text, _ := os.ReadFile(list) // a thread may have ended
		if child, err := strconv.Atoi(strings.TrimSpace(string(text))); err == nil {
			_ = syscall.Kill(child, syscall.SIGKILL) // if it fails, the run goes on
		}
	}
	p.exits(exitFailed, "turnload sim ended during the run", "killed")
	p.endsFor(folder.StopFailed)
}

func TestAFolderIsFreeAgainWhenItsRunIsKilledWhileWaiting(t *testing.T) {
	testenv.Long(t)
	up := new(testenv.Perfect).Start(t).URL
	for _, flag := range []string{" --endpoint ", " --worker "} {
		waiting := command(t, "", smallLoad+"--wait 1m"+flag+"127.0.0.1:"+testenv.FreePort(t)).start()
		testenv.Eventually(t, "the claim", func() bool {
			file, err := os.Open(filepath.Join(waiting.dir, folder.RecordsFile))
			if err != nil {
				return false
			}
			defer file.Close()
			// The child starts after the claim, and so shows that it is whole.
			_, err = os.Stat(filepath.Join(waiting.dir, folder.BreakdownFile))
			return err == nil || flag == " --endpoint "
		})
		next := smallLoad + "--duration 500ms --drain 2s" + flag + up
		if flag == " --worker " {
			commandIn(t, waiting.dir, "", next).start().exits(exitUsage, "already holds a run")
		}
		if err := waiting.Process.Kill(); err != nil {
			t.Fatal(err)
		}
		_ = waiting.Wait() // it was killed
		commandIn(t, waiting.dir, "", next).start().exits(0)
	}
}

func TestASignalKeepsTheResultsOfAVirtualRun(t *testing.T) {
	p := command(t, "", "srr --virtual --rate 1 --warmup 0s --duration 8000h").start()
	p.waitFor(100, succeeded)
	if err := p.Process.Signal(syscall.SIGINT); err != nil {
		t.Fatal(err)
	}
	p.exits(exitInterrupted, "records kept")
	p.endsFor(folder.StopInterrupted)
	if s := p.summary(); s.Attempted.Steady != len(p.records()) || s.Windows.Steady.WallClockS < 10 || *s.Windows.Steady.RequestsPerS < 1 {
		t.Errorf("%+v", s)
	}
}
