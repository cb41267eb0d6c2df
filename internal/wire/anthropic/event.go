package anthropic

import (
	"github.com/valyala/fastjson"

	"github.com/turnload/turnload/internal/wire"
)

func (Messages) DecodeEvent(object *fastjson.Value, e *wire.Event) {
	index := wire.Count(object.Get("index"))
	switch string(object.GetStringBytes("type")) {
	case "content_block_delta":
		decodeBlock(object.Get("delta"), index, e)
	case "content_block_start":
		decodeBlock(object.Get("content_block"), index, e)
	case "message_start":
		e.ID = append(e.ID, object.GetStringBytes("message", "id")...)
		e.Usage = decodeUsage(object.Get("message", "usage"))
		e.Usage.Completion = wire.Unreported // a placeholder
	case "message_delta":
		e.FinishReason = finishReason(object.Get("delta"))
		e.Usage = decodeClosingUsage(object.Get("usage"))
	case "message_stop":
		e.Done = true
		e.Usage = decodeClosingUsage(object.Get("usage")) // Bedrock's, and some gateways'
	case "message": // an unstreamed answer
		for i, block := range object.GetArray("content") {
			decodeBlock(block, i, e)
		}
		e.ID = append(e.ID, object.GetStringBytes("id")...)
		e.FinishReason = finishReason(object)
		e.Usage = decodeUsage(object.Get("usage"))
	default:
		e.Error = wire.EventError(object)
	}
}

// decodeBlock reads a block of content, or a delta to one.
func decodeBlock(block *fastjson.Value, index int, e *wire.Event) {
	e.Text = append(e.Text, block.GetStringBytes("text")...)
	e.Reasoning = append(e.Reasoning, block.GetStringBytes("thinking")...)
	if arguments := block.GetStringBytes("partial_json"); len(arguments) > 0 {
		e.AddCall(index, nil, nil, arguments)
	}
	if string(block.GetStringBytes("type")) == "tool_use" {
		var arguments []byte
		if input := block.GetObject("input"); input != nil && input.Len() > 0 { // in a stream it is empty, and deltas follow
			arguments = input.MarshalTo(nil)
		}
		e.AddCall(index, block.GetStringBytes("id"), block.GetStringBytes("name"), arguments)
	}
}

// decodeUsage adds cache reads and writes to input_tokens, which leaves them out, to get the prompt's length.
func decodeUsage(usage *fastjson.Value) wire.Usage {
	input := usage
	if first := firstIteration(usage); first != nil {
		input = first
	}
	prompt, cached := wire.Count(input.Get("input_tokens")), wire.Count(input.Get("cache_read_input_tokens"))
	separate := max(0, cached) + max(0, wire.Count(input.Get("cache_creation_input_tokens")))
	if prompt != wire.Unreported {
		prompt += separate
	}
	decoded := wire.NewUsage(prompt, wire.Count(usage.Get("output_tokens")), cached)
	decoded.SeparateCache = separate
	return decoded
}

// firstIteration returns the usage of the model's first pass, or nil. A request in which
// the server runs tools has several, and its totals count the prompt once for each.
func firstIteration(usage *fastjson.Value) *fastjson.Value {
	for _, iteration := range usage.GetArray("iterations") {
		kind := string(iteration.GetStringBytes("type"))
		if (kind == "message" || kind == "fallback_message") && wire.Count(iteration.Get("input_tokens")) != wire.Unreported {
			return iteration
		}
	}
	return nil
}

// decodeClosingUsage ignores a prompt count that is the total of several passes,
// so that the one in message_start stands.
func decodeClosingUsage(usage *fastjson.Value) wire.Usage {
	ranTools := false
	usage.GetObject("server_tool_use").Visit(func(_ []byte, calls *fastjson.Value) {
		ranTools = ranTools || wire.Count(calls) > 0
	})
	if ranTools && firstIteration(usage) == nil {
		return wire.NewUsage(wire.Unreported, wire.Count(usage.Get("output_tokens")), wire.Unreported)
	}
	return decodeUsage(usage)
}

func finishReason(value *fastjson.Value) string {
	switch reason := string(value.GetStringBytes("stop_reason")); reason {
	case "max_tokens":
		return wire.FinishLength
	case "end_turn", "stop_sequence":
		return wire.FinishStop
	case "tool_use":
		return wire.FinishToolCalls
	default:
		return reason
	}
}
