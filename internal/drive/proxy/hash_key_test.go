package proxy

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/turnload/turnload/internal/model/route"
	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/internal/wire/anthropic"
	"github.com/turnload/turnload/internal/wire/openai"
)

func TestConsistentHashSpreadsOnlyByKeysThatTheRealRouterReads(t *testing.T) {
	p := start(t, over(route.ConsistentHash, newWorker(t, answerAtOnce), newWorker(t, answerAtOnce)))
	const messages = `"messages":[{"role":"user","content":"turn %[1]d"}]`
	for _, test := range []struct {
		route, body, header string
		workers             int
	}{
		{openai.RouteChat, `{` + messages + `}`, "X-User-Id", 2},
		{openai.RouteChat, `{` + messages + `,"session_params":{"session_id":"%[1]d"}}`, "Thread-Id", 2},
		{openai.RouteChat, `{` + messages + `,"user":"%[1]d"}`, "Thread-Id", 1},
		{openai.RouteCompletions, `{"prompt":"%d"}`, "Thread-Id", 2},
		{openai.RouteCompletions, `{"prompt":[%d]}`, "Thread-Id", 1},
		{anthropic.RouteMessages, `{` + messages + `,"metadata":{"user_id":"u_session_%[1]d"}}`, "X-Claude-Code-Session-Id", 2},
		{anthropic.RouteMessages, `{` + messages + `,"metadata":{"user_id":"{\"session_id\":\"%[1]d\"}"}}`, "X-Claude-Code-Session-Id", 1},
	} {
		used := make(map[string]bool)
		for session := range 40 {
			response, _ := p.ask(http.MethodPost, test.route, fmt.Sprintf(test.body, session), test.header, fmt.Sprint(session))
			used[response.Header.Get(wire.HeaderRoutedInstance)] = true
		}
		equal(t, "workers for "+test.body, len(used), test.workers)
	}
}
