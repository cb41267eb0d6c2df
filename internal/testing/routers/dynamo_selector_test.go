package routers_test

import (
	"bufio"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/model/route"
	"github.com/turnload/turnload/internal/testing/realtest"
	"github.com/turnload/turnload/internal/testing/testenv"
)

// A selector is Dynamo's SelectionService, in a process of its own.
type selector struct {
	t        *testing.T
	calls    io.Writer
	answers  *json.Decoder
	log      string
	settings map[string]any // as the frontend's parser read them
}

// A selection is the selector's request for a prompt.
type selection struct {
	ID      string   `json:"selection_id"`
	Tokens  []uint32 `json:"token_ids"`
	Session string   `json:"session_id"`
	Allowed []int    `json:"allowed_worker_ids,omitempty"`
}

func dynamoConfig(options string) route.Config {
	config := route.DefaultConfig()
	config.Policy, config.Options = route.Dynamo, strings.Fields(options)
	return config
}

// startSelector sets the selector up by the frontend's command that the model gives for some options.
func startSelector(t *testing.T, options string) *selector {
	t.Helper()
	config := dynamoConfig(options)
	if err := config.CheckOptions(false); err != nil {
		t.Fatal(err)
	}
	flags := strings.Fields(strings.TrimPrefix(config.Deployments(false)[0].Text, "python -m dynamo.frontend"))
	cmd := exec.Command(realtest.Installed(t, "dynamo/bin/python"), slices.Concat([]string{"testdata/dynamo_selector.py"}, flags)...)
	s := &selector{t: t, log: filepath.Join(t.TempDir(), "log")}
	log := testenv.Must(os.Create(s.log))
	defer log.Close()
	cmd.Env, cmd.Stderr = append(os.Environ(), "DYN_LOGGING_JSONL=1"), log
	s.calls, s.answers = testenv.Must(cmd.StdinPipe()), json.NewDecoder(bufio.NewReader(testenv.Must(cmd.StdoutPipe())))
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = cmd.Process.Kill() // it may have ended already
		_ = cmd.Wait()
	})
	s.read(&s.settings)
	return s
}

func (s *selector) read(answer any) {
	if err := s.answers.Decode(answer); err != nil {
		log := testenv.Must(os.ReadFile(s.log))
		s.t.Fatalf("the selector gave %v, and ended its log with:\n%s", err, log[max(0, len(log)-1500):])
	}
}

// call returns the worker that the answer names, if any.
func (s *selector) call(method string, arguments ...any) int {
	_ = json.NewEncoder(s.calls).Encode([]any{method, arguments}) // if it has ended, read tells why
	var answer struct {
		Worker int `json:"worker_id"`
	}
	s.read(&answer)
	return answer.Worker
}

// loggedCost finds the cost of a choice, which is a field of the log or a part of its message, and the selection's id.
var loggedCost = regexp.MustCompile(`logit"?: ?([0-9.]+).*"request_id":"([^"]+)"`)

// costs returns the cost of the worker that was chosen for each selection so far, by its id.
func (s *selector) costs() map[string]float64 {
	costs := make(map[string]float64)
	for _, found := range loggedCost.FindAllStringSubmatch(string(testenv.Must(os.ReadFile(s.log))), -1) {
		costs[found[2]] = testenv.Must(strconv.ParseFloat(found[1], 64))
	}
	return costs
}
