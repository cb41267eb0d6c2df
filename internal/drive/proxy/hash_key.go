package proxy

import (
	"fmt"

	"github.com/valyala/fastjson"

	"github.com/turnload/turnload/internal/model/route"
	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/internal/wire/openai"
)

// hashKey returns the key that vllm-router would take from the request. Without a header,
// it searches the whole body, but before colocated workers only a part of a chat or a completion.
func (r *request) hashKey(body *wire.Request) string {
	if key := route.HeaderKey(r.call.Header); key != "" {
		return key
	}
	switch colocated := len(r.config.Prefill) == 0; {
	case colocated && r.api == (openai.Chat{}):
		if !body.Has("session_params") || body.Conversation == nil { // or it has too many parts to be read
			return route.TextKey(nil)
		}
		return route.TextKey(fastjson.GetBytes(body.Rewrite(), "session_params", "session_id"))
	case colocated && r.api == (openai.Completions{}):
		if len(body.IDs) > 0 {
			return route.TextKey(fmt.Appendf(nil, "token_ids:%d", len(body.IDs)))
		}
		return route.TextKey(body.Text)
	}
	return route.TextKey(body.Rewrite())
}
