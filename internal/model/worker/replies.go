package worker

import "cmp"

const (
	// defaultMaxTokens is the length of a reply for which none was asked.
	defaultMaxTokens = 16
	// requiredCallTokens is the length of a tool call that only the request asks for.
	requiredCallTokens = 8
)

// Replies describe what a simulated model says. With the zero value that is text, up to the request's limit.
type Replies struct {
	StopAfter      int `json:"stop_after" flag:"stop-after" range:"0..16777216" arg:"N" hidden:"run" help:"end a reply after N tokens unless ignore_eos or min_tokens forces it on (default: never)"`
	ToolCallTokens int `json:"tool_call_tokens" flag:"tool-call-tokens" range:"0..16777216" arg:"N" hidden:"run" help:"end each reply to a request with tools in a call of N tokens"`
	// ReasoningShare is a share of the tokens before the tool call.
	ReasoningShare float64 `json:"reasoning_share" flag:"reasoning-share" range:"0..1" hidden:"run" help:"share of a reply to messages that is reasoning, from 0 to 1"`
	// The Template's settings are kept among these in run.json.
	Template
}

// An Ask is what a request says of its reply.
type Ask struct {
	MaxTokens       *int // nil if it sets none
	MinTokens, Room int  // Room is what the prompt leaves of the context
	IgnoreEOS, Chat bool
	// MustCall counts only with MayCall, which means that it offers tools.
	MayCall, MustCall bool
}

// A Shape says what a reply will hold, in tokens: reasoning, then text, then a tool call.
// A reply that is shorter than its Limit has stopped by itself.
type Shape struct{ TextFrom, CallFrom, Length, Limit int }

// Shape returns the shape of the reply to a request.
func (r Replies) Shape(ask Ask) Shape {
	stops := r.StopAfter > 0 && !ask.IgnoreEOS
	s := Shape{Limit: max(1, ask.Room)}
	if ask.MaxTokens != nil {
		s.Limit = *ask.MaxTokens
	} else if !stops {
		s.Limit = min(s.Limit, max(defaultMaxTokens, ask.MinTokens))
	}
	s.Length = s.Limit
	if stops {
		s.Length = min(s.Limit, max(r.StopAfter, ask.MinTokens))
	}
	call := r.ToolCallTokens
	if !ask.MayCall {
		call = 0
	} else if ask.MustCall {
		call = cmp.Or(call, requiredCallTokens)
	}
	s.CallFrom = max(0, s.Length-call)
	if ask.Chat {
		s.TextFrom = int(r.ReasoningShare * float64(s.CallFrom))
	}
	return s
}
