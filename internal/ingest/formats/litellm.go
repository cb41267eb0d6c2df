package formats

import (
	"bytes"
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/valyala/fastjson"

	"github.com/turnload/turnload/internal/ingest/traffic"
	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/internal/workload"
)

// A liteLLM decodes LiteLLM's spend logs and standard logging payloads.
type liteLLM struct {
	// Each field that may be JSON in a string has a parser of its own.
	metadata, request, messages, response fastjson.Parser

	rows []liteLLMRow
}

// isLiteLLM takes a row, or a page of them as the proxy's API returns it.
func isLiteLLM(rec *record) bool {
	row := record{object: cmp.Or(rec.lookup("data").GetObject("0"), rec.object)}
	return row.lookup("startTime") != nil && row.lookup("prompt_tokens") != nil && row.firstKey("call_type", "completionStartTime", "spend") != ""
}

func (d *liteLLM) finish(in *input) error {
	rows := slices.DeleteFunc(d.rows, func(r liteLLMRow) bool { return !in.logs.Holds(r.Call) })
	setLiteLLMPeople(rows)
	in.counts[countedRepeats] += mergeRepeatedRows(rows) + mergeBridgedRows(rows)
	return nil
}

func (d *liteLLM) decode(in *input, rec *record) {
	if rec.lookup("data").GetArray() != nil {
		rec.each("data", func() { d.row(in, rec) })
	} else {
		d.row(in, rec)
	}
}

// A callType is LiteLLM's name for a route, in lower case. Its spans have it as their operation.
type callType string

// has reports whether the type has one of some words. The first may have an "a" before it, for async.
func (t callType) has(words ...string) bool {
	for word := range strings.FieldsFuncSeq(string(t), func(r rune) bool { return r == '_' || r == '.' }) {
		if slices.Contains(words, word) || slices.Contains(words, strings.TrimPrefix(word, "a")) {
			return true
		}
	}
	return false
}

// generatesNoText is true of routes whose tokens, if they report any, are not a language model's reply.
func (t callType) generatesNoText() bool {
	return t.has("embedding", "embeddings", "rerank", "reranker", "moderation", "image", "video", "speech", "transcription", "ocr", "mcp", "vector")
}

func (t callType) repeatsUsage() bool {
	return t.has("get", "retrieve", "cancel", "batch", "management")
}

// generatesText is false of a route that may or may not, such as a pass-through.
func (t callType) generatesText() bool {
	return t == "" || t.has("completion", "messages", "responses", "generate") && !t.has("delete", "count")
}

func (d *liteLLM) row(in *input, rec *record) {
	const noText = "skipped rows that generated no text, such as embeddings, images and calls of tools"
	kind := callType(strings.ToLower(rec.id("call_type")))
	switch {
	case strings.EqualFold(rec.id("cache_hit"), "true"):
		in.counts["skipped rows that generated nothing, being answered from LiteLLM's own cache"]++
		return
	case kind.generatesNoText():
		in.counts[noText]++
		return
	case kind.repeatsUsage():
		in.counts["skipped rows that are about a batch or a stored response, whose usage is that of other requests"]++
		return
	}
	metadata, response := unwrap(&d.metadata, rec.lookup("metadata")), unwrap(&d.response, rec.lookup("response"))
	if kind.has("websocket") && d.websocketTurns(in, rec, kind, metadata, response) {
		return
	}
	usage := apiUsage(metadata.Get("usage_object"), response.Get("usage"), metadata.Get("additional_usage_values"))
	if input, output := rec.reported("prompt_tokens"), rec.reported("completion_tokens"); input > 0 || usage.input <= 0 {
		usage.input, usage.output, usage.total = input, output, rec.reported("total_tokens")
	}
	usage.reconcile()
	// A stream that broke off has loaded the server all the same.
	if strings.EqualFold(rec.id("status"), "failure") && (usage.input <= 0 || usage.output <= 0) {
		in.failed(countedFailed, func() {
			start, end := liteLLMTimes(in, rec)
			in.keepFailure(rec, start, end, liteLLMModel(rec), liteLLMSession(rec))
		})
		return
	}

	prompt, reply := d.prompt(rec, kind), loggedReply(response)
	truncated := prompt != nil && isTruncated(rec)
	switch generated := usage.output > 0 || kind.generatesText() || hasContent(reply); {
	case usage.input == wire.Unreported && (prompt == nil || truncated || !generated):
		in.counts["skipped rows that have no token counts, nor the whole text to estimate them from"]++
		return
	case !generated:
		in.counts[noText]++
		return
	case truncated:
		in.counts["prompts whose long texts LiteLLM cut short, so that what they share is less exact"]++
	case kind.has("websocket", "realtime"):
		in.counts["websocket connections that play as one request each, as the log has only the sum of their usage"]++
	}
	if c := d.add(in, rec, kind, metadata, usage); prompt != nil && rec.err == nil {
		in.logs.SetText(c, prompt, reply)
	}
}

func isTruncated(rec *record) bool {
	return slices.ContainsFunc([]string{"proxy_server_request", "messages"}, func(key string) bool {
		return bytes.Contains(textOf(rec.lookup(key)), []byte("litellm_truncated"))
	})
}

// add adds the request of a row.
func (d *liteLLM) add(in *input, rec *record, kind callType, metadata *fastjson.Value, usage loggedUsage) *traffic.Call {
	c := in.logs.Add(rec.at)
	start, end := liteLLMTimes(in, rec)
	c.Start, c.Service = start, between(start, end)
	c.Model = in.model([]byte(liteLLMModel(rec)))
	c.Session, c.LooseSession = liteLLMSession(rec), true
	if answer := in.AnswerTo(c.Row); answer != nil && rec.has("completionStartTime") && !kind.has("websocket") {
		// For a reply that was not streamed, it is the end.
		if first := rec.instant("completionStartTime", in.unit); first < end {
			answer.TTFT = between(start, first)
		}
	}
	in.logs.cacheCounts.set(c, usage, traffic.NameOf([]byte(string(kind)+" "+rec.id("model"))))
	row := newLiteLLMRow(c, rec, kind)
	row.liteLLMUser = readLiteLLMUser(in, rec, metadata)
	d.rows = append(d.rows, row)
	return c
}

// liteLLMTimes returns workload.Unknown for a missing end.
func liteLLMTimes(in *input, rec *record) (start, end time.Duration) {
	if start = in.timestamp(rec, "startTime"); !rec.has("endTime") {
		return start, workload.Unknown
	}
	return start, rec.instant("endTime", in.unit)
}

// liteLLMModel prefers the group, which is one model to the client, whichever deployment answers.
func liteLLMModel(rec *record) string { return cmp.Or(rec.id("model_group"), rec.id("model")) }

func liteLLMSession(rec *record) traffic.Name {
	return traffic.NameOf([]byte(cmp.Or(rec.id("session_id"), rec.id("trace_id"))))
}

// websocketTurns adds each response of a websocket, whose row sums their usage.
// It reports whether the row has the events that tell them apart.
func (d *liteLLM) websocketTurns(in *input, rec *record, kind callType, metadata, response *fastjson.Value) (found bool) {
	for _, event := range response.GetArray("results") {
		turn := event.Get("response")
		usage, start := apiUsage(turn.Get("usage")), wire.Count(turn.Get("created_at"))
		if usage.input <= 0 || start <= 0 {
			continue
		}
		c := d.add(in, rec, kind, metadata, usage)
		c.Start, c.Service = time.Duration(start)*time.Second, workload.Unknown
		if end := wire.Count(turn.Get("completed_at")); end > 0 {
			c.Service = between(c.Start, time.Duration(end)*time.Second)
		}
		d.rows[len(d.rows)-1].id, found = traffic.NameOf(turn.GetStringBytes("id")), true
	}
	return found
}

// prompt returns a row's messages and tools, or nil if it lacks them. A spend log
// keeps the client's body, and a logging payload the messages and the rest apart.
func (d *liteLLM) prompt(rec *record, kind callType) *wire.Conversation {
	body := unwrap(&d.request, rec.lookup("proxy_server_request"))
	if body = cmp.Or(body.Get("body"), body); body.Exists("messages") || body.Exists("input") {
		return bodyPrompt(body)
	}
	messages := unwrap(&d.messages, rec.lookup("messages"))
	switch {
	case kind.has("generate"): // of Gemini's requests only the last message is logged
		return nil
	case kind.has("through", "passthrough") && len(messages.GetArray()) == 1 && bytes.HasPrefix(messages.GetStringBytes("0", "content"), []byte("{")):
		return bodyPrompt(unwrap(&d.request, messages.Get("0", "content")))
	}
	return loggedPrompt(messages, rec.lookup("model_parameters"))
}
