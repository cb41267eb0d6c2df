package sim

import (
	"crypto/rand"
	"net/http"
	"strings"

	"github.com/valyala/fastjson"

	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/internal/wire/anthropic"
	"github.com/turnload/turnload/internal/wire/apis"
	"github.com/turnload/turnload/internal/wire/openai"
	"github.com/turnload/turnload/internal/wire/serve"
)

// These routes tell what a prompt's tokens are, and run nothing.
const (
	routeCountTokens = anthropic.RouteMessages + "/count_tokens"
	routeTokenize    = "/tokenize"
	// renderSuffix follows the route of any API.
	renderSuffix = "/render"
)

// countTokens answers Claude Code's question of how long a prompt is.
func (a *api) countTokens(call *serve.Call) {
	body, err := anthropic.Messages{}.ParseRequest(call.Request.Body())
	if err != nil {
		fail(call, anthropic.Messages{}, http.StatusBadRequest, err)
		return
	}
	serve.SendJSON(call, struct {
		InputTokens int `json:"input_tokens"`
	}{len(a.promptTokens(body))})
}

// tokenize gives the token ids of a prompt or of chat messages, even beyond the context limit.
func (a *api) tokenize(call *serve.Call) {
	var format wire.API = openai.Completions{}
	if fastjson.Exists(call.Request.Body(), "messages") {
		format = openai.Chat{}
	}
	body, err := format.ParseRequest(call.Request.Body())
	if err != nil {
		fail(call, format, http.StatusBadRequest, err)
		return
	}
	if body.IDs != nil || body.Prompts > 1 {
		call.Fail(http.StatusBadRequest, `"prompt" must be a string`)
		return
	}
	tokens := append([]uint32{}, a.promptTokens(body)...) // never null
	serve.SendJSON(call, struct {
		Count       int      `json:"count"`
		MaxModelLen int      `json:"max_model_len"`
		Tokens      []uint32 `json:"tokens"`
	}{len(tokens), a.config.Simulator.MaxModelLen, tokens})
}

// renderedAPI returns the API whose requests are rendered at a path, or nil.
func renderedAPI(path string) wire.API {
	if route, ok := strings.CutSuffix(path, renderSuffix); ok {
		return apis.ForRoute(route)
	}
	return nil
}

// A renderedRequest is the part of vLLM's GenerateRequest that the simulator acts on.
type renderedRequest struct {
	RequestID      string   `json:"request_id"`
	TokenIDs       []uint32 `json:"token_ids"`
	SamplingParams struct {
		MaxTokens int `json:"max_tokens"`
	} `json:"sampling_params"`
	Model string `json:"model"`
}

// render gives the token ids that a request would be served with, or the refusal that it would get.
func (a *api) render(call *serve.Call, format wire.API) {
	_, prompt, shape, err := a.read(call, format)
	if err != nil {
		refuse(call, format, err)
		return
	}
	rendered := renderedRequest{RequestID: rand.Text(), TokenIDs: prompt, Model: a.config.Simulator.Model}
	rendered.SamplingParams.MaxTokens = shape.Limit
	if format == (openai.Completions{}) { // which may have several prompts
		serve.SendJSON(call, []renderedRequest{rendered})
		return
	}
	serve.SendJSON(call, rendered)
}
