package formats

import (
	"bytes"
	"cmp"
	"strings"

	"github.com/valyala/fastjson"

	"github.com/turnload/turnload/internal/load/traffic"
	"github.com/turnload/turnload/internal/load/workload"
	"github.com/turnload/turnload/internal/wire"
)

// A liteLLM decodes LiteLLM's spend logs and standard logging payloads.
type liteLLM struct {
	// Each field that may be JSON in a string has a parser of its own.
	metadata, request, messages, response fastjson.Parser

	failed, others, truncated int
}

// isLiteLLM takes a row, or a page of them as the proxy's API returns it.
func isLiteLLM(rec *record) bool {
	row := record{object: cmp.Or(rec.lookup("data").GetObject("0"), rec.object)}
	return row.lookup("startTime") != nil && row.lookup("prompt_tokens") != nil && row.firstKey("call_type", "completionStartTime", "spend") != ""
}

func newLiteLLM() decoder { return new(liteLLM) }

func (d *liteLLM) finish(in *input) error {
	in.NoteCount(d.failed, "requests passed over that failed")
	in.NoteCount(d.others, "rows passed over that generated nothing, such as embeddings and answers from LiteLLM's own cache")
	in.NoteCount(d.truncated, "prompts whose long texts LiteLLM cut short, so that what they share is less exact")
	return nil
}

func (d *liteLLM) decode(in *input, rec *record) {
	if rec.lookup("data").GetArray() != nil {
		rec.each("data", func() { d.row(in, rec) })
	} else {
		d.row(in, rec)
	}
}

// liteLLMAPI returns the API of a call_type, or "" if it generates no text.
func liteLLMAPI(callType string) string {
	switch {
	case strings.Contains(callType, "messages"):
		return "messages"
	case callType == "responses" || callType == "aresponses":
		return "responses"
	case callType == "" || strings.Contains(callType, "completion") || strings.Contains(callType, "generate_content"):
		return "chat"
	}
	return ""
}

func (d *liteLLM) row(in *input, rec *record) {
	api := liteLLMAPI(strings.ToLower(rec.id("call_type")))
	switch {
	case strings.EqualFold(rec.id("status"), "failure"):
		d.failed++
		return
	case api == "" || strings.EqualFold(rec.id("cache_hit"), "true"):
		d.others++
		return
	}
	c := in.logs.Add(rec.at)
	c.Start = in.timestamp(rec, "startTime")
	if rec.has("endTime") {
		c.Service = between(c.Start, rec.instant("endTime", in.unit))
	}
	c.Input, c.Output = rec.count("prompt_tokens"), rec.count("completion_tokens")
	// A group is one model to the client, whichever deployment answers.
	c.Model = in.model([]byte(cmp.Or(rec.id("model_group"), rec.id("model"))))
	c.Session, c.LooseSession = traffic.NameOf([]byte(cmp.Or(rec.id("session_id"), rec.id("trace_id")))), true

	metadata, response := unwrap(&d.metadata, rec.lookup("metadata")), unwrap(&d.response, rec.lookup("response"))
	c.Cached = cachedTokens(metadata.Get("usage_object"), response.Get("usage"), metadata.Get("additional_usage_values"))
	if prompt := d.prompt(rec, api); prompt != nil && rec.err == nil {
		in.logs.SetText(c, prompt, liteLLMReply(response))
		if bytes.Contains(rec.text, []byte("litellm_truncated")) {
			d.truncated++
		}
	}
}

// cachedTokens returns the first count of cached tokens in some usage objects, or wire.Unreported.
func cachedTokens(usages ...*fastjson.Value) int {
	for _, usage := range usages {
		for _, count := range []*fastjson.Value{
			usage.Get("prompt_tokens_details", "cached_tokens"), usage.Get("input_tokens_details", "cached_tokens"), usage.Get("cache_read_input_tokens"),
		} {
			if count != nil && count.Type() == fastjson.TypeNumber {
				return int(min(max(0, count.GetFloat64()), workload.MaxTokens))
			}
		}
	}
	return wire.Unreported
}

// prompt returns a row's messages and tools, or nil if it has none. A spend log
// keeps the client's body, and a logging payload the messages and the rest apart.
func (d *liteLLM) prompt(rec *record, api string) *wire.Conversation {
	body := unwrap(&d.request, rec.lookup("proxy_server_request"))
	body = cmp.Or(body.Get("body"), body)
	messages := cmp.Or(body.Get("messages"), body.Get("input"))
	if messages == nil {
		body, messages = rec.lookup("model_parameters"), unwrap(&d.messages, rec.lookup("messages"))
	}
	if messages == nil || messages.Type() == fastjson.TypeObject {
		return nil
	}
	fields := map[string]*fastjson.Value{"messages": messages, "tools": body.Get("tools"), "system": body.Get("system")}
	if api == "responses" {
		fields = map[string]*fastjson.Value{"input": messages, "tools": body.Get("tools"), "instructions": body.Get("instructions")}
	}
	prompt := conversation(api, fields)
	if prompt == nil || string(prompt.Messages[len(prompt.Messages)-1].Text) == "redacted-by-litellm" {
		return nil
	}
	return prompt
}

// liteLLMReply reads the answer of any API, as the message by which a later request would repeat it.
func liteLLMReply(response *fastjson.Value) wire.Message {
	var arena fastjson.Arena
	list := arena.NewArray()
	api, key := "chat", "messages"
	switch {
	case response.Exists("choices", "0", "message"):
		list.SetArrayItem(0, response.Get("choices", "0", "message"))
	case response.Exists("output"):
		api, key, list = "responses", "input", response.Get("output")
	case response.Exists("content"):
		api = "messages"
		list.SetArrayItem(0, response)
	}
	if reply := conversation(api, map[string]*fastjson.Value{key: list}); reply != nil {
		return reply.Messages[len(reply.Messages)-1]
	}
	return wire.Message{}
}
