package proxy

import (
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/internal/wire/anthropic"
	"github.com/turnload/turnload/internal/wire/openai"
)

func TestPromptKnowsWhereTheLastReplyEnds(t *testing.T) {
	// Each part has 32 bytes, and so counts as 10 tokens.
	text, name := `"`+strings.Repeat("a", 32)+`"`, `"`+strings.Repeat("f", 30)+`"`
	user, reply := `{"role":"user","content":`+text+`}`, `{"role":"assistant","content":`+text+`}`
	for _, test := range []struct {
		api  wire.API
		body string
		want int
	}{
		{openai.Completions{}, `{"prompt":[1,2,3]}`, 3},
		{openai.Completions{}, `{"prompt":` + text + `}`, 8},
		{openai.Chat{}, `{"messages":[{"role":"system","content":` + text + `},` + user + `]}`, 0},
		{openai.Chat{}, `{"messages":[` + strings.Repeat(user+`,`+reply+`,`, 2) + user + `]}`, 40},
		{anthropic.Messages{}, `{"messages":[` + user + `,{"role":"assistant","content":[{"type":"tool_use","id":"c","name":` + name + `,"input":{}}]},` + user + `]}`, 20},
		{openai.Responses{}, `{"input":[` + user + `,{"type":"function_call","call_id":"c","name":` + name + `,"arguments":"{}"},{"type":"function_call_output","call_id":"c","output":"a"}]}`, 20},
	} {
		equal(t, test.body, newPrompt(testenv.Must(test.api.ParseRequest([]byte(test.body))), 64).ThroughReply, test.want)
	}

	next := testenv.Must(openai.Responses{}.ParseRequest([]byte(`{"input":[` + user + `]}`)))
	stored := history{}.continuedBy(next, 64)
	stored.prefix = stored.withUnknown(1, 40, 64)
	equal(t, "after a stored response", stored.continuedBy(next, 64).prompt().ThroughReply, 20)
}
