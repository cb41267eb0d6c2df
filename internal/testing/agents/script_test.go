package agents

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
)

// A script is a chat server that does what the words in a user's message ask for:
//
//	TOOL      call the shell
//	DELEGATE  call the subagent tool, with a prompt that has TOOL
//	FULL      report a prompt that is nearly the context limit
//	REFUSE    answer 400
//	WAIT      tell the test, and wait for it
type script struct {
	url string
	// subagentTool and subagentArguments make the agent's call for a subagent.
	subagentTool, subagentArguments string
	waiting, resume                 chan struct{}

	mu       sync.Mutex
	answered []answer
}

// An answer is a request's true counts. No two have the same output.
type answer struct {
	input, output int
	hasTools      bool
}

const subagentPrompt = "Look around in this folder with a TOOL, and say what is there."

func newScript(t *testing.T, subagentTool, subagentArguments string) *script {
	s := &script{subagentTool: subagentTool, subagentArguments: subagentArguments, waiting: make(chan struct{}, 1), resume: make(chan struct{})}
	server := httptest.NewServer(s)
	t.Cleanup(server.Close)
	s.url = server.URL
	return s
}

func (s *script) answers() []answer {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.answered
}

func (s *script) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var request struct {
		Tools    []json.RawMessage
		Messages []struct {
			Role    string
			Content json.RawMessage
		}
	}
	body, _ := io.ReadAll(r.Body)
	if json.Unmarshal(body, &request) != nil { // a check of health
		return
	}
	last := request.Messages[len(request.Messages)-1]
	a := answer{input: len(body) / 4, hasTools: len(request.Tools) > 0}
	asks := func(word string) bool {
		return a.hasTools && last.Role == "user" && bytes.Contains(last.Content, []byte(word))
	}
	switch {
	case asks("REFUSE"):
		http.Error(w, `{"error":{"message":"refused"}}`, http.StatusBadRequest)
		return
	case asks("FULL"):
		a.input = contextLimit - 100
	case asks("WAIT"):
		s.waiting <- struct{}{}
		select {
		case <-s.resume:
		case <-r.Context().Done():
		}
	}
	s.mu.Lock()
	a.output = 100 + len(s.answered)
	s.answered = append(s.answered, a)
	s.mu.Unlock()

	w.Header().Set("Content-Type", "text/event-stream")
	send := func(format string, args ...any) {
		fmt.Fprintf(w, `data: {"id":"reply%d","object":"chat.completion.chunk","created":1,"model":"m",%s}`+"\n\n", a.output, fmt.Sprintf(format, args...))
	}
	send(`"choices":[{"index":0,"delta":{"role":"assistant","reasoning_content":"Hmm."}}]`)
	send(`"choices":[{"index":0,"delta":{"content":"Reply %d."}}]`, a.output)
	finish := "stop"
	call := func(name, arguments string) {
		finish = "tool_calls"
		send(`"choices":[{"index":0,"delta":{"tool_calls":[{"index":0,"id":"call%d","type":"function","function":{"name":%q,"arguments":%q}}]}}]`, a.output, name, arguments)
	}
	if asks("TOOL") {
		call("bash", `{"command":"echo done","description":"says done"}`)
	} else if asks("DELEGATE") {
		call(s.subagentTool, s.subagentArguments)
	}
	send(`"choices":[{"index":0,"delta":{},"finish_reason":%q}]`, finish)
	send(`"choices":[],"usage":{"prompt_tokens":%d,"completion_tokens":%d,"total_tokens":%d,"prompt_tokens_details":{"cached_tokens":64},"completion_tokens_details":{"reasoning_tokens":20}}`,
		a.input, a.output, a.input+a.output)
	fmt.Fprint(w, "data: [DONE]\n\n")
}
