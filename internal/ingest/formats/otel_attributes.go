package formats

import (
	"bytes"
	"cmp"
	"slices"
	"strings"

	"github.com/valyala/fastjson"

	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/internal/workload"
)

// spanAttributes are the attributes of one span, valid until the next record.
type spanAttributes struct {
	// record holds all but the numbered ones.
	record
	// numbered holds the attributes that spell out lists, such as gen_ai.prompt.0.role. A long conversation has thousands.
	numbered map[string]*fastjson.Value
}

// maxAttributes bounds the members of an object that is built, whose cost grows with their square.
const maxAttributes = 2000

// isNumbered reports whether text starts with the name of an attribute that spells out messages or tools.
func isNumbered(text []byte) bool {
	return slices.ContainsFunc([]string{
		"gen_ai.prompt.", "gen_ai.completion.", "llm.request.functions.", "llm.input_messages.", "llm.output_messages.", "llm.tools.",
	}, func(list string) bool { return bytes.HasPrefix(text, []byte(list)) })
}

// readAttributes takes an object, or OTLP's list of keys and typed values.
func readAttributes(arena *fastjson.Arena, span *record) *spanAttributes {
	a := &spanAttributes{record{object: arena.NewObject().GetObject(), text: span.text}, map[string]*fastjson.Value{}}
	add := func(key []byte, value *fastjson.Value) {
		switch {
		case value == nil:
		case isNumbered(key):
			a.numbered[string(key)] = value
		case a.object.Len() < maxAttributes:
			a.object.Set(string(key), value)
		}
	}
	attributes := span.lookup("attributes")
	attributes.GetObject().Visit(add)
	for _, pair := range attributes.GetArray() {
		add(pair.GetStringBytes("key"), untyped(arena, pair.Get("value")))
	}
	return a
}

func untyped(arena *fastjson.Arena, typed *fastjson.Value) (plain *fastjson.Value) {
	switch {
	case typed.Exists("kvlistValue"):
		plain = arena.NewObject()
		pairs := typed.GetArray("kvlistValue", "values")
		for _, pair := range pairs[:min(len(pairs), maxAttributes)] {
			plain.Set(string(pair.GetStringBytes("key")), untyped(arena, pair.Get("value")))
		}
	case typed.Exists("arrayValue"):
		plain = arena.NewArray()
		for i, item := range typed.GetArray("arrayValue", "values") {
			plain.SetArrayItem(i, cmp.Or(untyped(arena, item), arena.NewNull()))
		}
	default:
		plain = cmp.Or(typed.Get("stringValue"), typed.Get("intValue"), typed.Get("doubleValue"), typed.Get("boolValue"))
	}
	return plain
}

// first returns the first of some attributes that has a value, or "".
func (a *spanAttributes) first(keys ...string) string {
	for _, key := range keys {
		if value := a.id(key); value != "" {
			return value
		}
	}
	return ""
}

// json returns an attribute that may be JSON in a string. It is nil for other text.
func (a *spanAttributes) json(key string) *fastjson.Value {
	return unwrap(new(fastjson.Parser), a.lookup(key))
}

func (a *spanAttributes) model() string {
	return a.first("gen_ai.request.model", "llm.model_name", "langfuse.observation.model.name", "gen_ai.response.model", "model")
}

func (a *spanAttributes) operation() callType {
	return callType(strings.ToLower(a.first("gen_ai.operation.name", "llm.request.type", "openinference.span.kind", "langfuse.observation.type")))
}

func (a *spanAttributes) conversation() string {
	return a.first("gen_ai.conversation.id", "session.id", "langfuse.session.id", "traceloop.association.properties.session_id")
}

// user returns who made the request, or "". Claude Code's user.id names a machine, so its account comes first.
func (a *spanAttributes) user() string {
	for _, key := range []string{
		"user.account_uuid", "user.email", "user.id", "enduser.id", "enduser.pseudo.id", "user.name", "user.hash", "langfuse.user.id",
		"traceloop.association.properties.user_id", "llm.user", "litellm.end_user.id",
		"metadata.user_api_key_end_user_id", "metadata.user_api_key_user_id",
	} {
		if a.object.Get(key) == nil { // most are missing, and a look-up in every spelling is slow
			continue
		}
		if name, _ := personName(a.label(key)); name != "" {
			return name
		}
	}
	return ""
}

// usage returns the counts under the names of any convention.
func (a *spanAttributes) usage(fromClaudeCode bool) loggedUsage {
	if fromClaudeCode && a.has("input_tokens") {
		u := loggedUsage{
			input: a.reported("input_tokens"), output: a.reported("output_tokens"),
			cacheRead: a.reported("cache_read_tokens"), cacheWrite: a.reported("cache_creation_tokens"),
		}
		u.addCacheToInput()
		return u
	}
	// Names are matched however their words are joined, but a dot is a dot.
	u := loggedUsage{
		input:  a.reported("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt"),
		output: a.reported("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens", "llm.token_count.completion"),
	}
	if u.input == wire.Unreported {
		if details := a.json("langfuse.observation.usage_details"); details != nil {
			return langfuseUsage(details)
		}
	}
	if u.input == wire.Unreported && u.output == wire.Unreported {
		u.cacheRead = wire.Unreported
		return u
	}
	u.total = a.reported("gen_ai.usage.total_tokens", "llm.usage.total_tokens", "llm.token_count.total")
	u.cacheRead = a.reported("gen_ai.usage.cache_read.input_tokens", "gen_ai.usage.cache_read_input_tokens", "gen_ai.usage.cache_read_tokens",
		"gen_ai.usage.cached_tokens", "gen_ai.usage.input_tokens.cached", "gen_ai.usage.input_cached_tokens", "gen_ai.usage.details.cache_read_tokens",
		"llm.token_count.prompt_details.cache_read", "ai.usage.cachedInputTokens")
	u.cacheWrite = a.reported("gen_ai.usage.cache_creation.input_tokens", "gen_ai.usage.cache_write.input_tokens", "gen_ai.usage.cache_creation_input_tokens",
		"gen_ai.usage.cache_write_tokens", "gen_ai.usage.input_cache_creation", "gen_ai.usage.details.cache_write_tokens",
		"llm.token_count.prompt_details.cache_write")
	u.reasoning = a.reported("gen_ai.usage.reasoning.output_tokens", "gen_ai.usage.reasoning_tokens", "llm.usage.reasoning_tokens",
		"llm.token_count.completion_details.reasoning")
	return u
}

// langfuseUsage reads an API's usage object, or Langfuse's own. That has parts
// of the input and of the output which add up, unless its total says that they overlap.
func langfuseUsage(details *fastjson.Value) loggedUsage {
	if !details.Exists("input") {
		return apiUsage(details)
	}
	u := loggedUsage{input: loggedCount(details.Get("input")), output: loggedCount(details.Get("output")), cacheRead: wire.Unreported, inputIsWhole: true}
	moreInput, moreOutput := 0, 0
	details.GetObject().Visit(func(key []byte, value *fastjson.Value) {
		switch name, tokens := string(key), loggedCount(value); {
		case tokens < 0 || name == "input" || name == "output" || strings.Contains(name, "priority"):
		case strings.Contains(name, "input"):
			moreInput += tokens
			if strings.Contains(name, "cached") || strings.Contains(name, "cache_read") {
				u.cacheRead = max(0, u.cacheRead) + tokens
			}
		case strings.Contains(name, "output"):
			moreOutput += tokens
		}
	})
	if u.input == wire.Unreported {
		return u
	}
	surplus := loggedCount(details.Get("total")) - u.input - max(0, u.output)
	if surplus != 0 && surplus != moreOutput || moreInput > u.input {
		u.input = min(u.input+moreInput, workload.MaxTokens)
	}
	if surplus != 0 && surplus != moreInput && moreOutput > 0 {
		u.output = min(max(0, u.output)+moreOutput, workload.MaxTokens)
	}
	return u
}
