package wire

import (
	"fmt"
	"slices"
	"strings"
)

// A Server names a dialect: which optional fields a request may carry.
type Server string

// The dialects.
const (
	VLLM     Server = "vllm"
	SGLang   Server = "sglang"
	LlamaCPP Server = "llamacpp"
	TRTLLM   Server = "trtllm"
	Dynamo   Server = "dynamo"
	OpenAI   Server = "openai"
)

// ParseServer returns the dialect with the given name, in any letter case.
func ParseServer(name string) (Server, error) {
	server := Server(strings.ToLower(name))
	if !slices.Contains([]Server{VLLM, SGLang, LlamaCPP, TRTLLM, Dynamo, OpenAI}, server) {
		return "", fmt.Errorf("%q is not vllm, sglang, llamacpp, trtllm, dynamo or openai", name)
	}
	return server, nil
}

// ServerOwning tells the dialect from a model's owned_by, and returns "" if it cannot.
func ServerOwning(owner string) Server {
	switch strings.ToLower(owner) {
	case "vllm":
		return VLLM
	case "sglang":
		return SGLang
	case "llamacpp":
		return LlamaCPP
	case "tensorrt_llm":
		return TRTLLM
	case "nvidia":
		return Dynamo
	case "openai", "openai-internal", "system":
		return OpenAI
	}
	return ""
}

// ForcesLength reports whether the server can be told to generate exactly max_tokens.
func (s Server) ForcesLength() bool { return s != OpenAI }

// ClosesAfterStream reports that the server closes a connection after every
// stream, although its response offers to keep it.
func (s Server) ClosesAfterStream() bool { return s == LlamaCPP }

// TokenIDField returns the body field that makes a completions stream carry the
// generated ids, if the server has one.
func (s Server) TokenIDField() (name, value string) {
	switch s {
	case VLLM, SGLang:
		return "return_token_ids", "true"
	case LlamaCPP:
		return "logprobs", "1"
	case TRTLLM:
		return "detokenize", "false"
	case Dynamo:
		return "nvext", `{"extra_fields":["completion_token_ids"]}`
	}
	return "", ""
}

// CacheReportAdvice says how to make the server report cached tokens.
func (s Server) CacheReportAdvice() string {
	switch s {
	case VLLM:
		return "Start vLLM with --enable-prompt-tokens-details."
	case SGLang:
		return "Start SGLang with --enable-cache-report."
	case Dynamo:
		return "Dynamo passes on its workers' count: start vLLM workers with --enable-prompt-tokens-details, SGLang workers with --enable-cache-report."
	}
	return "It must send usage.prompt_tokens_details.cached_tokens, which its older versions and some gateways leave out."
}

// RefusalAdvice returns what to do about an error message that refuses a field
// of this dialect or a prompt of token ids, or "" if it refuses neither.
func (s Server) RefusalAdvice(message string) string {
	message = strings.ToLower(message)
	says := func(phrases ...string) bool {
		return slices.ContainsFunc(phrases, func(phrase string) bool { return phrase != "" && strings.Contains(message, phrase) })
	}
	// A name alone proves nothing, since a validation error may quote the whole request.
	refuses := says("unknown", "unrecognized", "unsupported", "not supported", "not permitted", "not allowed",
		"unexpected", "extra_forbidden", "extra inputs", "extra fields", "additional properties")
	idField, _ := s.TokenIDField()
	use := func(flags string) string {
		return fmt.Sprintf("The server refuses a field of the %s dialect: use %s.", s, flags)
	}
	switch {
	case says("untagged enum stringorarray", "unmapped prompt format"): // SGLang's gateway, LiteLLM
		return "The server takes no prompt of token ids: use --api chat."
	case !s.ForcesLength():
		return ""
	// From vLLM, from SGLang, and from a prefill worker whose router lowered max_tokens alone.
	case says("min_tokens", "min_new_tokens") && says("speculative decoding", "skip_tokenizer_init", "max_tokens=1,"):
		return use(`--extra-body '{"min_tokens":null}'; ignore_eos alone keeps the length exact`)
	case refuses && says("ignore_eos", "min_tokens"):
		return use("--server openai")
	case !refuses || !says(idField):
		return ""
	case s != TRTLLM && says("extra_forbidden", "extra inputs"):
		return use("--server trtllm for TensorRT-LLM (else --server dynamo, --server openai or --no-feed-replies)")
	case s != Dynamo && says("unsupported parameter"):
		return use("--server dynamo for Dynamo (else --server trtllm, --server openai or --no-feed-replies)")
	}
	return use("--server trtllm, --server dynamo or --server openai, whichever it is, or --no-feed-replies")
}
