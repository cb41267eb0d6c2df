package engine

// Speculation describes speculative decoding.
type Speculation struct {
	Drafts   int     `json:"num_speculative_tokens,omitempty" flag:"num-speculative-tokens" range:"0..64" hidden:"run" help:"draft tokens that a step checks for each decode; it needs --accepted-tokens"`
	Accepted float64 `json:"accepted_tokens,omitempty" flag:"accepted-tokens" range:"1..65" hidden:"run" help:"tokens that such a step yields on average, which vLLM logs as the mean acceptance length"`
}

// drafting is a request's state in speculative decoding.
type drafting struct{}

// drafts returns how many draft tokens a decode of r checks, within a budget.
func (e *Engine) drafts(_ *Request, _ int) int { return 0 }
