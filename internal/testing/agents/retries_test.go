package agents

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os/exec"
	"strconv"
	"testing"

	"github.com/turnload/turnload/internal/testing/realtest"
	"github.com/turnload/turnload/internal/testing/testenv"
)

// askWithSDK sends prompts of 1 to N tokens with OpenAI's SDK, and prints the waits between the attempts at each.
const askWithSDK = `import json, sys, time, openai
client = openai.OpenAI(base_url=sys.argv[1] + "/v1", api_key="none", max_retries=3)
waits = []
time.sleep = lambda seconds: waits[-1].append(seconds)
for length in range(1, int(sys.argv[2]) + 1):
    waits.append([])
    try:
        client.post("/completions", cast_to=object, content=json.dumps({"prompt": [1] * length}, separators=(",", ":")).encode())
    except openai.APIStatusError:
        pass
print(json.dumps(waits))`

func TestRealSDKRetriesWhatTurnloadDoesAfterTheSameWaits(t *testing.T) {
	python := realtest.Installed(t, "vllm/bin/python")
	// A prompt's length picks its answer.
	answers := []struct {
		status        int
		header, value string
	}{
		{status: 400}, {status: 404}, {status: 408}, {status: 409}, {status: 422}, {status: 429}, {status: 500}, {status: 502}, {status: 529},
		{400, "X-Should-Retry", "true"}, {503, "X-Should-Retry", "false"},
		{429, "Retry-After", "0.1"}, {503, "Retry-After-Ms", "20"}, {429, "Retry-After", "0"}, {429, "Retry-After", "121"},
		{503, "Retry-After", "Mon, 01 Jan 2001 00:00:00 GMT"}, {503, "Retry-After", "soon"},
	}
	server := (&testenv.Perfect{Before: func(w http.ResponseWriter, _ *http.Request, seen *testenv.Seen) bool {
		if len(seen.Prompt) > len(answers) {
			return false
		}
		answer := answers[len(seen.Prompt)-1]
		if answer.header != "" {
			w.Header().Set(answer.header, answer.value)
		}
		w.WriteHeader(answer.status)
		return true
	}}).Start(t)

	var theirs [][]float64
	printed := realtest.Exits(t, 0, exec.Command(python, "-c", askWithSDK, server.URL, strconv.Itoa(len(answers))))
	if err := json.Unmarshal([]byte(printed), &theirs); err != nil {
		t.Fatal(err, printed)
	}
	var rows []string
	for length := 1; length <= len(answers)+1; length++ { // a run needs one success
		rows = append(rows, fmt.Sprintf(`{"chat_id": %d, "parent_chat_id": -1, "timestamp": 0, "input_length": %[1]d, "output_length": 1}`, length))
	}
	ours, failedAt := make([][]float64, len(rows)), make([]float64, len(rows))
	for _, r := range realtest.Load(t, "replay "+testenv.Lines(t, rows...)+" --retries 3 --endpoint "+server.URL).Records {
		i := r.InputLength - 1
		if r.IsRetry() {
			ours[i] = append(ours[i], r.DueUnix-failedAt[i])
		}
		failedAt[i] = *r.FinishUnix
	}
	for i, answer := range answers {
		alike := len(ours[i]) == len(theirs[i])
		for j := 0; alike && j < len(ours[i]); j++ {
			alike = min(ours[i][j], theirs[i][j]) > 0.749*max(ours[i][j], theirs[i][j]) // two draws of the jitter
		}
		if !alike {
			t.Errorf("%+v: turnload waits %v, and the SDK %v", answer, ours[i], theirs[i])
		}
	}
}
