package client

import (
	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/metrics"
)

// resolveUsage checks the server's counts against each other and against the
// prompt that was sent. Some gateways leave the cached tokens out of the
// prompt's count, as Anthropic does, and some include them where Anthropic does not.
func (s *stream) resolveUsage() {
	r, sent := &s.result, s.request.PromptTokens
	counted, cached := max(0, r.Usage.Prompt), r.Usage.Cached
	// A server may add a start token to ids. The length of messages is only an estimate.
	tolerance := 2
	if s.client.api.TakesMessages() {
		tolerance = 8 + sent/12
	}
	fits := func(tokens int) bool { return sent-tolerance <= tokens && tokens <= sent+tolerance }
	if input := counted - r.Usage.SeparateCache; !fits(counted) && fits(input) && r.Usage.SeparateCache <= input {
		r.Usage.Prompt, counted = input, input
	}
	switch {
	case cached <= 0 || (fits(counted) && cached <= counted):
	case r.Usage.Prompt == wire.Unreported && cached <= sent+tolerance:
	case !fits(counted) && fits(counted+cached), sent == 0 && cached > counted:
		r.Usage.Prompt, r.UsageFault = counted+cached, metrics.UsageExcludesCached
	case cached > counted:
		r.Usage.Cached, r.UsageFault = wire.Unreported, metrics.UsageCachedAbovePrompt
	}
}
