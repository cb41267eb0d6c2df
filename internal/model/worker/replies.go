package worker

// Replies describe what a simulated model says. With the zero value that is text, up to the request's limit.
type Replies struct {
	StopAfter      int `json:"stop_after" flag:"stop-after" range:"0..16777216" arg:"N" hidden:"run" help:"end a reply after N tokens unless ignore_eos or min_tokens forces it on (default: never)"`
	ToolCallTokens int `json:"tool_call_tokens" flag:"tool-call-tokens" range:"0..16777216" arg:"N" hidden:"run" help:"end each reply to a request with tools in a call of N tokens"`
	// ReasoningShare is a share of the tokens before the tool call.
	ReasoningShare float64 `json:"reasoning_share" flag:"reasoning-share" range:"0..1" hidden:"run" help:"share of a reply to messages that is reasoning, from 0 to 1"`
	KeepReasoning  bool    `json:"keep_reasoning" flag:"keep-reasoning" hidden:"run" help:"let the chat template keep reasoning before the last user message"`
}
