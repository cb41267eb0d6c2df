package wire

import (
	"fmt"
	"slices"
	"strings"
)

// CacheReportAdvice says how to make the server report cached tokens.
func (s Server) CacheReportAdvice() string {
	switch s {
	case VLLM:
		return "Start vLLM with --enable-prompt-tokens-details."
	case SGLang:
		return "Start SGLang with --enable-cache-report."
	case Dynamo:
		return "Dynamo passes on its workers' count. Its vLLM workers need no flag, so update them; start SGLang workers with --enable-cache-report."
	case OpenAI:
		return "If this is a gateway, start vLLM behind it with --enable-prompt-tokens-details, or SGLang with --enable-cache-report."
	}
	return "Its older versions, and some gateways, leave the count out of usage."
}

// An errorText is a server's error message, in lower case.
type errorText string

func (text errorText) mentions(phrases ...string) bool {
	return slices.ContainsFunc(phrases, func(phrase string) bool { return phrase != "" && strings.Contains(string(text), phrase) })
}

// refuses reports whether the message rejects one of the fields. It is not enough that it
// names one, since a validation error may quote the whole request.
func (text errorText) refuses(fields ...string) bool {
	return text.mentions(fields...) && text.mentions("unknown", "unrecognized", "unsupported", "not supported", "not permitted", "not allowed",
		"unexpected", "extra_forbidden", "extra inputs", "extra fields", "additional properties")
}

// RefusesIDs reports whether an error message rejects a prompt of token ids, as
// SGLang's gateway, LiteLLM and Ollama do.
func RefusesIDs(message string) bool {
	return errorText(strings.ToLower(message)).mentions("untagged enum stringorarray", "unmapped prompt format", "prompt of type string")
}

// RefusesVocabulary reports whether an error message rejects a token id as outside the vocabulary.
func RefusesVocabulary(message string) bool {
	return errorText(strings.ToLower(message)).mentions("out of vocabulary", "out-of-vocab", "contains invalid tokens")
}

// RefusesMaxTokens reports whether an error message asks for max_completion_tokens in place of max_tokens.
func RefusesMaxTokens(message string) bool {
	text := errorText(strings.ToLower(message))
	return text.mentions("max_completion_tokens") && (text.refuses("max_tokens") || text.mentions("instead", "required", "deprecated")) ||
		text.mentions("extra_forbidden", "extra inputs") && text.mentions("'body', 'max_tokens'", `"body","max_tokens"`) ||
		text.mentions("unknown field `max_tokens`", "parameter: 'max_tokens'")
}

// RefusalAdvice returns what to do about a server's error message, or "" if no flag is known to help.
func (s Server) RefusalAdvice(message string) string {
	const dropMinTokens = `--extra-body '{"min_tokens":null}'; ignore_eos alone keeps the length exact`
	text := errorText(strings.ToLower(message))
	switch {
	case RefusesIDs(message):
		return "The server takes no prompt of token ids: use --api chat."
	case RefusesVocabulary(message):
		return "Give a --vocab-size no larger than the model's."
	case RefusesMaxTokens(message):
		return `To send max_completion_tokens, use --extra-body '{"max_tokens":null}'.`
	case text.mentions("min_tokens", "min_new_tokens") && text.mentions("speculative decoding", "skip_tokenizer_init"):
		return "The server cannot take min_tokens: use " + dropMinTokens + "."
	case text.mentions("min_tokens") && text.mentions("max_tokens=1,"):
		return "If a router lowered max_tokens for a prefill worker, use " + dropMinTokens + ". Otherwise the context is full: give --max-context."
	case text.mentions("min_tokens must be less than", "min_new_tokens must be in"):
		return "The server lowered max_tokens. If its context is full, give --max-context; if the limit is always the same, as one " +
			"from the model's generation_config.json is, give --max-output or start vLLM with --generation-config vllm."
	case text.mentions("maximum context length", "model's context length", "context size", "context_length_exceeded", "maximum allowed length"):
		return "Give a --max-context within the server's limit, so that longer turns are skipped."
	case text.mentions("model") && text.mentions("does not exist", "model not found", "model_not_found", "invalid model name", "try pulling"):
		return "Name a model that the workers serve with --model."
	case text.mentions("repeating the same chunk"):
		return "LiteLLM cuts off a reply that repeats one token, as a forced reply to a made-up prompt often does. " +
			`Raise its REPEATED_STREAMING_CHUNK_LIMIT, or use --extra-body '{"temperature":1}'.`
	case text.mentions("tool choice requires"):
		return `Start vLLM as agents need it, or use --extra-body '{"tool_choice":"none"}'.`
	case text.mentions("'temperature' does not support", "parameter: 'temperature'"):
		return `Use --extra-body '{"temperature":null}'.`
	}
	if flags := s.dialectFlags(text); flags != "" {
		return fmt.Sprintf("The server refuses a field of the %s dialect: use %s.", s, flags)
	}
	return ""
}

// dialectFlags returns the flags that avoid a refused field of this dialect, or "".
func (s Server) dialectFlags(text errorText) string {
	idField, _ := s.TokenIDField()
	switch {
	case !s.ForcesLength():
		return ""
	case text.refuses("ignore_eos", "min_tokens"):
		return "--server openai"
	case !text.refuses(idField):
		return ""
	case s != TRTLLM && text.mentions("extra_forbidden", "extra inputs"):
		return "--server trtllm for TensorRT-LLM (else --server dynamo, --server openai or --no-feed-replies)"
	case s != Dynamo && text.mentions("unsupported parameter"):
		return "--server dynamo for Dynamo (else --server trtllm, --server openai or --no-feed-replies)"
	}
	return "--server trtllm, --server dynamo or --server openai, whichever it is, or --no-feed-replies"
}
