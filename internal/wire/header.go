package wire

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
