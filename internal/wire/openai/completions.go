package openai

import (
	"encoding/json"

	"github.com/turnload/turnload/internal/wire"
)

// Completions is the API that takes a prompt of token ids.
type Completions struct{ choices }

func (Completions) Name() string        { return "completions" }
func (Completions) Route() string       { return RouteCompletions }
func (Completions) TakesMessages() bool { return false }

func (Completions) BodyLayout(server wire.Server, tokenIDs bool) wire.BodyLayout {
	layout := choicesLayout(server)
	if name, value := server.TokenIDField(); tokenIDs && name != "" {
		layout.Fields[name] = []byte(value)
	}
	return layout
}

// choicesLayout is what completions and chat share.
func choicesLayout(server wire.Server) wire.BodyLayout {
	layout := wire.BodyLayout{
		Fields:           map[string]json.RawMessage{"stream_options": []byte(`{"include_usage":true}`)},
		LengthFields:     []string{"max_tokens"},
		NewerLengthField: "max_completion_tokens",
		Reserved:         []string{"prompt", "messages", "max_tokens", "max_completion_tokens"},
	}
	if server.ForcesLength() {
		layout.Fields["ignore_eos"] = []byte("true")
		layout.LengthFields = append(layout.LengthFields, "min_tokens")
	}
	switch server {
	case wire.SGLang: // it ignores X-Request-Id
		layout.IDField = "rid"
	case wire.Dynamo:
		layout.Fields["nvext"] = []byte(`{"extra_fields":["worker_id"]}`)
	}
	return layout
}

func (Completions) WritePrompt(w wire.JSONWriter, p wire.Prompt) {
	w.Raw(`"prompt":`)
	w.IDs(p.IDs)
}

func (Completions) ParseRequest(body []byte) (*wire.Request, error) {
	return wire.ParseRequest(body, "prompt", func(r *wire.Request, field wire.Field) error {
		if field.Name == "prompt" {
			return r.ReadPrompt(field.Value)
		}
		return r.ReadOption(field)
	})
}

func (Completions) NewReplyWriter(o wire.ReplyOptions) wire.ReplyWriter {
	w := newChoicesWriter(o, "cmpl-", "text_completion")
	w.engineID += "-0" // the number of the prompt
	return w
}
