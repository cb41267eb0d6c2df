package apis_test

import (
	"fmt"
	"testing"

	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/internal/wire/apis"
)

func conversationOf(api, body string) *wire.Conversation {
	return testenv.Must(testenv.Must(apis.Named(api)).ParseRequest([]byte(body))).Conversation
}

func TestTheBillingLineIsInNoPrompt(t *testing.T) {
	const (
		line   = "x-anthropic-billing-header: cch=1;"
		blocks = `[{"type":"text","text":"` + line + `"},{"type":"text","text":"Be brief."}]`
		joined = `"` + line + `\nBe brief."`
		user   = `{"role":"user","content":"` + line + `"}`
	)
	for _, c := range []struct{ api, body string }{
		{"messages", `{"system":` + blocks + `,"messages":[` + user + `]}`},
		{"messages", `{"system":` + joined + `,"messages":[` + user + `]}`},
		{"messages", `{"system":"Be brief.","messages":[` + user + `,{"role":"system","content":"` + line + `"}]}`},
		{"chat", `{"messages":[{"role":"system","content":` + blocks + `},` + user + `]}`},
		{"chat", `{"messages":[{"role":"system","content":` + joined + `},` + user + `]}`},
		{"chat", `{"messages":[{"role":"system","content":"` + line + `"},{"role":"system","content":"Be brief."},` + user + `]}`},
		{"responses", `{"instructions":` + joined + `,"input":[` + user + `]}`},
	} {
		got := conversationOf(c.api, c.body)
		if string(got.System) != "Be brief." || string(got.BillingLine) != line || len(got.Messages) != 1 || string(got.Messages[0].Text) != line {
			t.Errorf("%s: got %+v", c.body, got)
		}
	}
}

func TestADeferredToolStandsWhereItIsLoaded(t *testing.T) {
	const (
		tools     = `"tools":[{"name":"find"},{"name":"read","description":"Reads.","defer_loading":true},{"name":"edit","defer_loading":true}]`
		chatTools = `"tools":[{"function":{"name":"find"}},{"function":{"name":"read","description":"Reads."},"defer_loading":true},{"function":{"name":"edit","defer_loading":true}}]`
	)
	change := func(blocks string) string {
		return `{"messages":[{"role":"user","content":"go"},{"role":"system","content":[` + blocks + `]}],` + tools + `}`
	}
	for _, c := range []struct{ api, body, want string }{
		{"messages", `{"messages":[{"role":"user","content":[{"type":"tool_result","content":[{"type":"tool_reference","tool_name":"read"}]}]}],` + tools + `}`, `[find] " read Reads. "`},
		{"chat", `{` + chatTools + `,"messages":[{"role":"tool","content":[{"type":"tool_reference","name":"read"}]}]}`, `[find] " read Reads. "`},
		{"responses", `{` + tools + `,"input":"go"}`, `[find] "go"`},
		{"messages", change(`{"type":"tool_addition","tool":{"type":"tool_reference","name":"edit"}}`), `[find edit] "go"`},
		{"messages", change(`{"type":"tool_removal","tool":{"name":"find"}},{"type":"tool_addition","tool":{"definition":{"name":"run"}}}`), `[run] "go"`},
	} {
		conversation, names := conversationOf(c.api, c.body), []string{}
		for _, tool := range conversation.Tools {
			names = append(names, tool.Name)
		}
		if got := fmt.Sprintf("%v %q", names, conversation.Messages[len(conversation.Messages)-1].Text); got != c.want {
			t.Errorf("%s:\n got %s\nwant %s", c.body, got, c.want)
		}
	}
}
