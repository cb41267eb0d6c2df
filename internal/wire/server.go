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

// ServerOfOwner tells the dialect from a model's owned_by, and returns "" if it cannot.
func ServerOfOwner(owner string) Server {
	switch strings.ToLower(owner) {
	case "vllm", "vllm-frontend-rs":
		return VLLM
	case "sglang":
		return SGLang
	case "llamacpp":
		return LlamaCPP
	case "tensorrt_llm":
		return TRTLLM
	case "nvidia":
		return Dynamo
	case "openai", "openai-internal", "system", "library": // the last is Ollama's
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
		return "nvext", `{"extra_fields":["worker_id","completion_token_ids"]}`
	}
	return "", ""
}
