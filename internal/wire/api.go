// Package wire holds what the HTTP APIs of LLM servers have in common, and the
// API interface behind which they differ. Packages openai and anthropic
// implement it, and package apis lists them.
//
// It is strict in what it sends and lenient in what it accepts, since the
// servers differ from each other and from version to version.
package wire

import "github.com/valyala/fastjson"

// An API is one way to ask a server for tokens. It has no state.
type API interface {
	// Name is the value of --api.
	Name() string
	// Route is the path to which requests go.
	Route() string
	// TakesMessages reports whether a prompt is a Conversation rather than token ids.
	TakesMessages() bool

	// AuthHeaders returns the headers that carry a key, which may be empty, and any others that the API demands.
	AuthHeaders(key string) []Header
	// BodyLayout returns what goes around the prompt for a BodyWriter.
	BodyLayout(server Server, tokenIDs bool) BodyLayout
	// WritePrompt writes the members of a body that hold the prompt.
	WritePrompt(w JSONWriter, p Prompt)
	// DecodeEvent fills an empty Event from an object that a Decoder has
	// parsed: an event of a stream, or a whole unstreamed answer.
	DecodeEvent(object *fastjson.Value, e *Event)

	// ParseRequest reads a body as a server does. Its errors can be sent in a 400. The Request's Has and
	// Rewrite read body again, so it must not change while they are in use.
	ParseRequest(body []byte) (*Request, error)
	// NewReplyWriter returns the writer of the answer to one request.
	NewReplyWriter(ReplyOptions) ReplyWriter
	// ErrorBody returns the body of an answer with an error status.
	ErrorBody(status int, message string) []byte
}

// A Header is one field of a request's header.
type Header struct{ Name, Value string }

// The headers that client, proxy and simulator exchange.
const (
	HeaderRequestID      = "X-Request-Id"
	HeaderSessionID      = "X-Session-Id"
	HeaderSessionTurn    = "X-Session-Turn"
	HeaderRoutedInstance = "X-Routed-Instance"
	HeaderRoutedRank     = "X-Routed-Rank"
	HeaderPolicyDecision = "X-Policy-Decision"
	// HeaderRank picks a data-parallel rank, in both vLLM and SGLang.
	HeaderRank = "X-Data-Parallel-Rank"
)
