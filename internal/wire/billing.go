package wire

import (
	"bytes"

	"github.com/valyala/fastjson"
)

// billingPrefix starts a line that Claude Code puts before its system prompt, and changes from request to request.
const billingPrefix = "x-anthropic-billing-header"

// WithoutBillingLine strips that line from one part of a system message, as vLLM
// does, and keeps it in BillingLine.
func (c *Conversation) WithoutBillingLine(text []byte) []byte {
	if bytes.HasPrefix(text, []byte(billingPrefix)) {
		c.BillingLine, text, _ = bytes.Cut(text, []byte("\n"))
	}
	return text
}

// systemText is ContentText for a system message.
func (c *Conversation) systemText(content *fastjson.Value) (text []byte) {
	if content.GetArray() == nil {
		text, _ = ContentText(content)
		return c.WithoutBillingLine(text)
	}
	for _, part := range content.GetArray() {
		text = append(text, c.WithoutBillingLine(appendPartText(nil, part))...)
	}
	return text
}
