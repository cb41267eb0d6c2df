package trace

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/turnload/turnload/internal/workload"
)

// chatSpan returns a line of OTLP with one span, which runs between two seconds.
// The attributes "scope", "name", "trace", "dropped" and "status" are those of the span itself.
func chatSpan(id, parent string, start, end float64, attributes fields) string {
	attributes = fields{"scope": "client", "name": "chat", "trace": "t", "dropped": 0, "status": 0}.with(attributes)
	span := fields{
		"traceId": attributes["trace"], "spanId": id, "parentSpanId": parent, "name": attributes["name"],
		"droppedAttributesCount": attributes["dropped"], "status": fields{"code": attributes["status"]},
		"startTimeUnixNano": fmt.Sprint(18e17 + int64(start*1e9)), "endTimeUnixNano": fmt.Sprint(18e17 + int64(end*1e9)),
	}
	list := []fields{}
	for _, key := range slices.Sorted(maps.Keys(attributes)) {
		switch value := attributes[key].(type) {
		case int:
			list = append(list, fields{"key": key, "value": fields{"intValue": fmt.Sprint(value)}})
		case string:
			list = append(list, fields{"key": key, "value": fields{"stringValue": value}})
		default:
			list = append(list, fields{"key": key, "value": fields{"stringValue": toJSON(value)}})
		}
	}
	span["attributes"] = list
	return toJSON(fields{"resourceSpans": []fields{{"scopeSpans": []fields{{"scope": fields{"name": attributes["scope"]}, "spans": []fields{span}}}}}}) + "\n"
}

func counts(input, output int) fields {
	return fields{"gen_ai.usage.input_tokens": input, "gen_ai.usage.output_tokens": output, "gen_ai.request.model": "m"}
}

// vLLMCounts are the attributes of vLLM's own span.
func vLLMCounts(input, output int) fields {
	return fields{"scope": "vllm", "gen_ai.usage.prompt_tokens": input, "gen_ai.usage.completion_tokens": output, "gen_ai.latency.e2e": 1}
}

// Each span has a prompt of 1,000 tokens, of which 800 were read from the cache and 150 written to it, and a reply of 30.
func TestSpanUsageUnderEveryName(t *testing.T) {
	cache := func(input int, read, written string) fields {
		return counts(input, 30).with(fields{"gen_ai.usage." + read: 800, "gen_ai.usage." + written: 150})
	}
	langfuse := func(details fields) fields {
		return fields{"langfuse.observation.type": "generation", "langfuse.observation.usage_details": details}
	}
	for name, attributes := range map[string]fields{
		"the conventions":        cache(1000, "cache_read.input_tokens", "cache_creation.input_tokens"),
		"OpenLLMetry on Bedrock": cache(50, "cache_read_input_tokens", "cache_creation_input_tokens"),
		"their names, uncached":  cache(50, "cache_read.input_tokens", "cache_creation.input_tokens"),
		"Pydantic AI":            cache(1000, "details.cache_read_tokens", "details.cache_write_tokens"),
		"Langfuse's names":       cache(1000, "input_cached_tokens", "input_cache_creation"),
		"OpenInference": {"llm.token_count.prompt": 1000, "llm.token_count.completion": 30,
			"llm.token_count.prompt_details.cache_read": 800, "llm.token_count.prompt_details.cache_write": 150},
		"reasoning only in the total": counts(1000, 10).with(fields{"gen_ai.usage.cached_tokens": 800, "gen_ai.usage.reasoning_tokens": 20, "llm.usage.total_tokens": 1030}),
		"reasoning in the output":     counts(1000, 30).with(fields{"ai.usage.cachedInputTokens": 800, "gen_ai.usage.reasoning_tokens": 20, "llm.usage.total_tokens": 1030}),
		"Claude Code":                 {"name": "claude_code.llm_request", "input_tokens": 50, "output_tokens": 30, "cache_read_tokens": 800, "cache_creation_tokens": 150},
		"Langfuse's parts":            langfuse(fields{"input": 50, "input_cache_read": 800, "input_cache_creation": 150, "output": 10, "output_reasoning": 20}),
		"Langfuse with a total":       langfuse(fields{"input": 200, "input_cached_tokens": 800, "output": 10, "output_reasoning_tokens": 20, "total": 1030}),
		"Langfuse's parts overlap":    langfuse(fields{"input": 1000, "input_cached_tokens": 800, "output": 30, "output_reasoning_tokens": 20, "total": 1030}),
		"OpenAI's in Langfuse":        langfuse(fields{"prompt_tokens": 1000, "completion_tokens": 30, "prompt_tokens_details": fields{"cached_tokens": 800}}),
	} {
		w := mustParse(t, chatSpan("a", "", 0, 1, attributes), Options{})
		if lengths(w) != "1000+30" || w.ProviderHitRatio == nil || *w.ProviderHitRatio != 0.8 {
			t.Errorf("%s: got %s and the notes %q", name, lengths(w), w.Notes)
		}
	}
}

func TestALoggersOtherSpansTellWhetherItsInputIncludesTheCache(t *testing.T) {
	span := func(scope string, second float64, input, read int) string {
		return chatSpan(fmt.Sprint(second), "", second, second+1, counts(input, 8).with(fields{"scope": scope, "gen_ai.usage.cache_read_input_tokens": read}))
	}
	checkLogCases(t, map[string]logCase{"two loggers": {
		span("bedrock", 0, 10, 600) + span("bedrock", 2, 20, 700) + span("bedrock", 4, 900, 800) + span("anthropic", 6, 900, 800),
		"610+8 720+8 1700+8 900+8", "leave them out: 3",
	}, "streams lack the cached count": {
		span("anthropic", 0, 400, 0) + span("anthropic", 2, 600, 400) + chatSpan("s", "", 4, 5, counts(900, 8)),
		"400+8 600+8 900+8", "the provider reported a hit ratio of 0.400",
	}})
}

func TestSpansAreAccountedFor(t *testing.T) {
	one, other := chatSpan("a", "", 0, 1, counts(640, 8)), chatSpan("z", "", 9, 10, counts(64, 1))
	agent := func(input, output int) string {
		return chatSpan("agent", "", 0, 8, counts(input, output).with(fields{"gen_ai.operation.name": "invoke_agent"}))
	}
	gateway, prefill := chatSpan("gateway", "", 0, 3, counts(640, 8)), vLLMCounts(640, 1).with(fields{"gen_ai.request.max_tokens": 1})
	checkLogCases(t, map[string]logCase{
		"exported twice":           {one + other + one, "640+8 64+1", "count once: 1"},
		"twins":                    {one + chatSpan("b", "", 0, 1, counts(640, 8)), "640+8 640+8", ""},
		"one id for all":           {one + chatSpan("a", "", 2, 3, counts(640, 8)), "640+8 640+8", ""},
		"an agent's sum":           {agent(1340, 17) + chatSpan("a", "agent", 0, 1, counts(640, 8)) + chatSpan("b", "agent", 2, 3, counts(700, 9)), "640+8 700+9", "sum the requests within them: 1"},
		"a sum without a name":     {chatSpan("o", "", 0, 8, counts(1340, 17)) + chatSpan("a", "o", 0, 1, counts(640, 8)) + chatSpan("b", "o", 2, 3, counts(700, 9)), "640+8 700+9", "sum the requests"},
		"only the sum":             {agent(1340, 17), "1340+17", "only the sum of their usage: 1"},
		"each a child of the last": {one + chatSpan("b", "a", 1.5, 2, counts(640, 8)) + chatSpan("c", "b", 3, 4, counts(700, 9)), "640+8 640+8 700+9", ""},
		"a guardrail's request":    {gateway + chatSpan("b", "gateway", 0.1, 1, counts(90, 2).with(fields{"gen_ai.request.model": "guard"})), "640+8 90+2", ""},
		"a gateway's own estimate": {gateway + chatSpan("b", "gateway", 0.1, 1, vLLMCounts(655, 9)), "655+9", "within them: 1"},
		"a server's clock ahead":   {gateway + chatSpan("b", "gateway", 4, 5, vLLMCounts(640, 8)), "640+8", "within them: 1"},
		"prefill and decode":       {gateway + chatSpan("p", "gateway", 0.1, 1, prefill) + chatSpan("d", "gateway", 1, 2, vLLMCounts(640, 8)), "640+8", "within them: 2"},
		"side by side":             {one + chatSpan("b", "", 0.1, 0.9, vLLMCounts(640, 8)), "640+8", "within them: 1"},
		"side by side in a third": {gateway + chatSpan("a", "gateway", 1, 2, counts(640, 8).with(fields{"scope": "sdk"})) + chatSpan("b", "gateway", 1.1, 1.9, vLLMCounts(640, 8)),
			"640+8", "within them: 2"},
		"twins side by side": {one + chatSpan("b", "", 0, 1, counts(640, 8)) + chatSpan("c", "", 0.1, 0.9, vLLMCounts(640, 8)) + chatSpan("d", "", 0.1, 0.9, vLLMCounts(640, 8)),
			"640+8 640+8", "within them: 2"},
		"in two traces": {chatSpan("a", "", 0, 1, counts(640, 8).with(fields{"gen_ai.response.id": "r"})) +
			chatSpan("b", "", 0.1, 0.9, vLLMCounts(640, 8).with(fields{"trace": "u", "gen_ai.request.id": "r"})), "640+8", "within them: 1"},
		"ids in base64 and hex":   {chatSpan("AAAAAAAAAAE=", "", 0, 3, counts(650, 8)) + chatSpan("b", "0000000000000001", 1, 2, vLLMCounts(640, 8)), "640+8", "within them: 1"},
		"text for only some":      {one + chatSpan("b", "", 2, 3, counts(64, 1).with(spelledOut("", "Hi.")["Langfuse"]).with(fields{"trace": "u"})), "640+8 64+1", "too low: 1"},
		"a failure":               {one + chatSpan("b", "", 2, 3, fields{"gen_ai.request.model": "m", "status": 2}), "640+8", "that failed: 1"},
		"a stream that broke off": {chatSpan("b", "", 2, 3, counts(640, 3).with(fields{"status": 2})), "640+3", ""},
		"an embedding":            {one + chatSpan("b", "", 2, 3, counts(9, 0).with(fields{"llm.request.type": "aembedding"})), "640+8", "such as embeddings: 1"},
		"a stream without usage":  {one + chatSpan("b", "", 2, 3, counts(0, 0)) + chatSpan("c", "a", 0, 1, counts(0, 0)), "640+8", "estimate them from: 1"},
	})
}

// spelledOut returns a conversation as each convention writes it. Its last message is marked for Anthropic's cache.
func spelledOut(system string, texts ...string) map[string]fields {
	listed, llmetry, inference := []fields{}, fields{}, fields{}
	chat := []fields{{"role": "system", "content": system}}
	for i, text := range append([]string{system}, texts...) {
		role, part := []string{"assistant", "user"}[i%2], fields{"type": "text", "text": text}
		if i == len(texts) {
			part["cache_control"] = fields{"type": "ephemeral"}
		}
		if i == 0 {
			role = "system"
		} else {
			listed, chat = append(listed, fields{"role": role, "parts": []fields{part}}), append(chat, fields{"role": role, "content": []fields{part}})
		}
		llmetry[fmt.Sprintf("gen_ai.prompt.%d.role", i)], llmetry[fmt.Sprintf("gen_ai.prompt.%d.content", i)] = role, []fields{part}
		message := fmt.Sprintf("llm.input_messages.%d.message.", i)
		inference[message+"role"], inference[message+"contents.0.message_content.type"], inference[message+"contents.0.message_content.text"] = role, "text", text
	}
	return map[string]fields{
		"the conventions": {"gen_ai.system_instructions": system, "gen_ai.input.messages": listed},
		"OpenLLMetry":     llmetry,
		"OpenInference":   inference,
		"Langfuse":        {"langfuse.observation.type": "generation", "langfuse.observation.input": chat},
	}
}

func TestSpanTextUnderEveryName(t *testing.T) {
	system := func(billing int) string {
		return fmt.Sprintf("x-anthropic-billing-header: cch=%d;\n%s", billing, strings.Repeat("s", 1024))
	}
	question := strings.Repeat("q", 1024)
	for name := range spelledOut("") {
		t.Run(name, func(t *testing.T) {
			span := func(second, input int, texts ...string) string {
				attributes := counts(input, 8).with(spelledOut(system(second), texts...)[name]).with(fields{"trace": fmt.Sprint(second)})
				return chatSpan("a", "", float64(second), float64(second+1), attributes)
			}
			w := mustParse(t, span(0, 512, question)+span(2, 512, strings.ToUpper(question))+span(4, 600, question, "So.", "Why?"), Options{})
			requireOutline(t, w, "s1: 1 512+8 @0s, 3 600+8 @4s*", "s2: 2 512+8 @2s")
			requireHits(t, w, 256+512)
			requireNote(t, w, "SGLang leaves it in, which takes the ideal hit ratio from 0.473 to 0.000")
		})
	}
}

// Each pair of prompts is unrelated, but for what the logger kept of them.
func TestSpanTextThatIsNotWholeIsNotUsed(t *testing.T) {
	for name, attributes := range map[string]fields{
		"attributes over the SDK's limit": spelledOut("Be brief.", "Hello.")["OpenLLMetry"].with(fields{"dropped": 40}),
		"redacted":                        spelledOut("__REDACTED__", "__REDACTED__")["OpenInference"],
		"calls as empty messages":         spelledOut("Be brief.", "Hello.", "So.", "", "So.", "Why?")["the conventions"],
		"roles alone":                     {"gen_ai.prompt.0.role": "user"},
	} {
		t.Run(name, func(t *testing.T) {
			attributes = attributes.with(counts(640, 8))
			requireHits(t, mustParse(t, chatSpan("a", "", 0, 1, attributes)+chatSpan("a", "", 2, 3, attributes.with(fields{"trace": "u"})), Options{}), 0)
		})
	}
}

func TestAGatewaysSpansAndItsServersMergeInAnyOrder(t *testing.T) {
	var spans []string
	for i, turn := range []struct {
		input, cached int
		texts         []string
	}{{640, 0, []string{"Hello."}}, {960, 640, []string{"Hello.", "Yes?", "Go on."}}} {
		trace, start := fields{"trace": fmt.Sprint(i)}, float64(5*i)
		text := spelledOut("Be brief.", turn.texts...)["the conventions"].with(fields{"gen_ai.usage.cache_read.input_tokens": turn.cached})
		spans = append(spans,
			chatSpan("gateway", "", start, start+3, counts(turn.input, 8).with(text).with(trace)),
			chatSpan("http", "gateway", start, start+3, trace),
			chatSpan("vllm", "http", start+1, start+2, vLLMCounts(turn.input, 8).with(trace)))
	}
	rapid.Check(t, func(r *rapid.T) {
		order, cut := rapid.Permutation(spans).Draw(r, "order"), rapid.IntRange(1, len(spans)-1).Draw(r, "cut")
		folder := writeTree(t, map[string]string{"a.jsonl": strings.Join(order[:cut], ""), "b.jsonl": strings.Join(order[cut:], "")})
		w := workload.Reveal(mustOpen(r, folder, Options{}))
		if got := outline(w); got != "s1: 1 640+8 @0s, 2 960+8 @5s*" || idealHits(w) != 640 || *w.ProviderHitRatio != 0.4 {
			r.Fatalf("got %s, and the notes %q", got, w.Notes)
		}
	})
}

func TestClaudeCodeSpansNameTheirSubagents(t *testing.T) {
	span := func(second float64, agents fields) string {
		return chatSpan(fmt.Sprint(second), "", second, second+1,
			fields{"name": "claude_code.llm_request", "session.id": "s", "input_tokens": 640, "output_tokens": 8, "cache_read_tokens": 64}.with(agents))
	}
	behindGateway := chatSpan("g", "2", 2, 3, counts(704, 8).with(fields{"scope": "gateway", "session.id": "s"}))
	w := mustParse(t, span(0, nil)+span(2, fields{"agent_id": "a"})+behindGateway+span(4, fields{"agent_id": "b", "parent_agent_id": "a"})+span(6, nil), Options{})
	if got := shape(w.Sessions); got != "2(1(1))" || lengths(w) != "704+8 704+8 704+8 704+8" {
		t.Errorf("got the sessions %s, with %s", got, lengths(w))
	}
}
