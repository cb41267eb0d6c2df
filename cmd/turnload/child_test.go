package main

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/experiment/run"
	"github.com/turnload/turnload/internal/testing/testenv"
)

func TestWorkerCredentialsAreNotAmongTheChildsArguments(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("it reads /proc")
	}
	server := new(testenv.Perfect).Start(t)
	url := strings.Replace(server.URL, "://", "://user:hunter2@", 1) + "?key=opensesame"
	p := command(t, "", "srr --rate 50 --duration 1m --warmup 0s --warm-start=false --shrink 64 --max-output 1 --worker "+url).start()
	p.waitFor(1, `"ok"`)
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", p.Process.Pid)) // the pattern is well-formed
	var arguments string
	for _, list := range lists {
		children, _ := os.ReadFile(list) // a thread may have ended
		for child := range strings.FieldsSeq(string(children)) {
			text, _ := os.ReadFile("/proc/" + child + "/cmdline")
			arguments += string(text)
		}
	}
	if !strings.HasSuffix(arguments, "\x00"+run.ChildCommand+"\x00") {
		t.Errorf("the child's arguments are %q, want only its command", arguments)
	}
	if got := server.Requests()[0].Header.Get("Authorization"); !strings.HasPrefix(got, "Basic ") {
		t.Errorf("the worker got the authorization %q, want the URL's", got)
	}
}
