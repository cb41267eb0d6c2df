package openai

import (
	"github.com/valyala/fastjson"

	"github.com/turnload/turnload/internal/wire"
)

// choices decodes the events of both completions and chat, since gateways may answer one with the other.
type choices struct{ common }

func (choices) DecodeEvent(object *fastjson.Value, e *wire.Event) {
	var cacheTimings *fastjson.Value
	object.GetObject().Visit(func(key []byte, value *fastjson.Value) {
		switch string(key) {
		case "choices":
			if list := value.GetArray(); len(list) > 0 {
				decodeChoice(list[0], e)
			}
		case "usage":
			e.Usage = decodeUsage(value)
		case "id":
			e.ID = append(e.ID, value.GetStringBytes()...)
		case "timings":
			cacheTimings = value.Get("cache_n")
		case "nvext":
			decodeIDs(value.GetArray("completion_token_ids"), e)
			decodeWorker(value.Get("worker_id"), "prefill_worker_id", "prefill_dp_rank", &e.Prefill)
			decodeWorker(value.Get("worker_id"), "decode_worker_id", "decode_dp_rank", &e.Decode)
		}
	})
	if e.Usage.Cached == wire.Unreported {
		e.Usage.Cached = wire.Count(cacheTimings) // older llama.cpp has it only there
	}
	e.RunningUsage = e.Usage.Completion > 0 && e.FinishReason == "" && object.Exists("choices", "0")
	e.Error = wire.EventError(object)
}

// decodeUsage also reads cached and reasoning tokens under the names that
// DeepSeek, Moonshot, SGLang and gateways use.
func decodeUsage(value *fastjson.Value) wire.Usage {
	if value.Type() != fastjson.TypeObject {
		return wire.NoUsage()
	}
	cached := wire.FirstCount(value.Get("prompt_tokens_details", "cached_tokens"),
		value.Get("prompt_cache_hit_tokens"), value.Get("cached_tokens"), value.Get("cache_read_input_tokens"))
	usage := wire.NewUsage(wire.Count(value.Get("prompt_tokens")), wire.Count(value.Get("completion_tokens")), cached)
	usage.Reasoning = max(0, wire.Count(value.Get("completion_tokens_details", "reasoning_tokens")), wire.Count(value.Get("reasoning_tokens")))
	if usage.Completion != wire.Unreported {
		usage.Reasoning = min(usage.Reasoning, usage.Completion) // SGLang also counts draft tokens past the limit
	}
	return usage
}

// decodeWorker keeps one of Dynamo's worker ids as text, since it may not fit an int64.
func decodeWorker(workers *fastjson.Value, idKey, rankKey string, worker *wire.Worker) {
	if id := workers.Get(idKey); id != nil && id.Type() == fastjson.TypeNumber {
		worker.ID = id.MarshalTo(worker.ID[:0])
		worker.Rank = wire.Count(workers.Get(rankKey))
	}
}

func decodeChoice(choice *fastjson.Value, e *wire.Event) {
	var logprobs []*fastjson.Value
	choice.GetObject().Visit(func(key []byte, value *fastjson.Value) {
		switch string(key) {
		case "text":
			e.Text = append(e.Text, value.GetStringBytes()...)
		case "delta", "message":
			decodeDelta(value, e)
		case "token_ids":
			decodeIDs(value.GetArray(), e)
		case "logprobs":
			logprobs = value.GetArray("content")
		case "finish_reason":
			e.FinishReason = string(value.GetStringBytes())
		}
	})
	decodeIDs(logprobs, e, "id")
}

func decodeDelta(delta *fastjson.Value, e *wire.Event) {
	e.Reasoning = append(e.Reasoning, reasoningOf(delta)...)
	e.Text = append(e.Text, delta.GetStringBytes("content")...)
	e.Text = append(e.Text, delta.GetStringBytes("refusal")...)
	for i, call := range delta.GetArray("tool_calls") {
		index := wire.Count(call.Get("index"))
		if index == wire.Unreported {
			index = i
		}
		function := call.Get("function")
		e.AddCall(index, call.GetStringBytes("id"), function.GetStringBytes("name"), function.GetStringBytes("arguments"))
	}
}

// reasoningOf reads one of two names, since some versions send the same text under both.
func reasoningOf(message *fastjson.Value) []byte {
	if reasoning := message.GetStringBytes("reasoning"); len(reasoning) > 0 {
		return reasoning
	}
	return message.GetStringBytes("reasoning_content")
}

// decodeIDs reads the id at a path in each value, unless the event has had its ids under another name.
func decodeIDs(values []*fastjson.Value, e *wire.Event, path ...string) {
	if len(e.IDs) > 0 {
		return
	}
	for _, value := range values {
		if id := wire.Count(value.Get(path...)); id != wire.Unreported {
			e.IDs = append(e.IDs, uint32(id))
		}
	}
}
