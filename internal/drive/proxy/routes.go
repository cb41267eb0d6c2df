package proxy

import (
	"regexp"
	"strings"

	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/internal/wire/anthropic"
	"github.com/turnload/turnload/internal/wire/openai"
)

// apiAt returns the API that a path asks for, or nil. Gateways put the routes
// under prefixes of their own, and only Messages is always under /v1 then.
func apiAt(path string) wire.API {
	switch path = strings.TrimSuffix(path, "/"); {
	case strings.HasSuffix(path, "/chat/completions"):
		return openai.Chat{}
	case strings.HasSuffix(path, "/completions"):
		return openai.Completions{}
	case strings.HasSuffix(path, "/responses"), strings.HasSuffix(path, "/responses/compact"):
		return openai.Responses{}
	case strings.HasSuffix(path, "/v1/messages"), path == "/messages":
		return anthropic.Messages{}
	}
	return nil
}

var (
	// Vertex AI and Bedrock take Messages at paths that name the model.
	cloudMessages = regexp.MustCompile(`/publishers/anthropic/models/claude[^/]*:(streamRawPredict|rawPredict)$|/model/.+/invoke$`)
	// The own routes of SGLang, vLLM, llama.cpp, Ollama, SageMaker, Bedrock and Gemini.
	otherGeneration = regexp.MustCompile(`/(generate|vertex_generate|completions/batch|completion|infill|api/chat|invocations` +
		`|invoke-with-response-stream|converse|converse-stream)$|:(generateContent|streamGenerateContent)$`)
	modelInPath = regexp.MustCompile(`/(?:models?|deployments)/([^/:]+)`)
)

// generationAt reports whether a POST to a path makes a model generate. The API is nil if it is none of ours.
func generationAt(path string) (api wire.API, generates bool) {
	if api := apiAt(path); api != nil {
		return api, true
	}
	if cloudMessages.MatchString(path) {
		return anthropic.Messages{}, true
	}
	return nil, otherGeneration.MatchString(path)
}

// modelAt returns the model that a path names, or "".
func modelAt(path string) string {
	if match := modelInPath.FindStringSubmatch(path); match != nil {
		return match[1]
	}
	return ""
}

// storedAt returns the id in a path such as /v1/responses/ID/cancel or /v1/conversations/ID/items, or "".
func storedAt(path string) string {
	for _, collection := range []string{"/responses/", "/conversations/"} {
		if _, rest, found := strings.Cut(path, collection); found {
			id, _, _ := strings.Cut(rest, "/")
			return id
		}
	}
	return ""
}
