package openai

import (
	"cmp"

	"github.com/valyala/fastjson"

	"github.com/turnload/turnload/internal/wire"
)

func (Responses) DecodeEvent(object *fastjson.Value, e *wire.Event) {
	index, delta := wire.Count(object.Get("output_index")), object.GetStringBytes("delta")
	switch string(object.GetStringBytes("type")) {
	case "response.output_text.delta", "response.refusal.delta":
		e.Text = append(e.Text, delta...)
	case "response.reasoning_text.delta", "response.reasoning_summary_text.delta", "response.reasoning.delta":
		e.Reasoning = append(e.Reasoning, delta...)
	case "response.function_call_arguments.delta", "response.custom_tool_call_input.delta":
		if len(delta) > 0 {
			e.AddCall(index, nil, nil, delta)
		}
	case "response.output_item.added":
		if item := object.Get("item"); item.Exists("call_id") {
			e.AddCall(index, item.GetStringBytes("call_id"), item.GetStringBytes("name"), nil)
		}
	case "response.created":
		e.ID = append(e.ID, object.GetStringBytes("response", "id")...)
	case "response.completed", "response.incomplete", "response.failed", "response.cancelled":
		e.Done = true
		decodeEnding(object.Get("response"), e)
	default:
		e.Error = wire.EventError(object)
		if e.Error == "" && object.Exists("output") { // an unstreamed answer
			decodeOutput(object.GetArray("output"), e)
			decodeEnding(object, e)
		}
	}
}

func decodeOutput(items []*fastjson.Value, e *wire.Event) {
	for i, item := range items {
		switch {
		case item.Exists("call_id"):
			e.AddCall(i, item.GetStringBytes("call_id"), item.GetStringBytes("name"), callItemArguments(item))
		case string(item.GetStringBytes("type")) == "reasoning":
			e.Reasoning = append(e.Reasoning, reasoningItemText(item)...)
		default:
			text, _ := wire.ContentText(item.Get("content"))
			e.Text = append(e.Text, text...)
		}
	}
}

// decodeEnding reads how a response ended.
func decodeEnding(response *fastjson.Value, e *wire.Event) {
	e.ID = append(e.ID, response.GetStringBytes("id")...)
	usage := response.Get("usage")
	e.Usage = wire.NewUsage(wire.Count(usage.Get("input_tokens")), wire.Count(usage.Get("output_tokens")),
		wire.Count(usage.Get("input_tokens_details", "cached_tokens")))
	e.Usage.Reasoning = max(0, wire.Count(usage.Get("output_tokens_details", "reasoning_tokens")))

	switch status := string(response.GetStringBytes("status")); status {
	case "completed":
		e.FinishReason = wire.FinishStop
	case "incomplete":
		e.FinishReason = string(response.GetStringBytes("incomplete_details", "reason"))
		if e.FinishReason == "" || e.FinishReason == "max_output_tokens" {
			e.FinishReason = wire.FinishLength
		}
	case "failed":
		e.Error = cmp.Or(wire.EventError(response), "the response failed")
	case "cancelled":
		e.FinishReason = status
	}
}
