package openai

import (
	"cmp"
	"encoding/json"
	"errors"

	"github.com/turnload/turnload/internal/wire"
)

// A Model is what /v1/models says of one model. What it does not say is zero.
type Model struct {
	ID         string
	Server     wire.Server
	MaxContext int
	VocabSize  int
	// Simulated marks turnload's own simulator.
	Simulated bool
	// Basis is what that says of its worker, as JSON.
	Basis string
	// LiteLLM reports that the server is a LiteLLM gateway, which lists every model as OpenAI's.
	LiteLLM bool
}

// liteLLMCreated is the time of creation that LiteLLM gives every model.
const liteLLMCreated = 1677610602

// ErrNoModels reports a list that is there, but empty.
var ErrNoModels = errors.New("the server lists no model")

// ParseModels reads the answer of /v1/models.
func ParseModels(body []byte) ([]Model, error) {
	var list struct {
		Data []struct {
			ID             string          `json:"id"`
			OwnedBy        string          `json:"owned_by"`
			MaxModelLen    float64         `json:"max_model_len"`
			ContextWindow  float64         `json:"context_window"`
			MaxInputTokens float64         `json:"max_input_tokens"`
			Parent         string          `json:"parent"`
			Created        float64         `json:"created"`
			Simulated      bool            `json:"simulated"`
			Basis          json.RawMessage `json:"simulated_worker"`
			Meta           struct {
				Context float64 `json:"n_ctx"`
				Vocab   float64 `json:"n_vocab"`
			} `json:"meta"`
		} `json:"data"`
	}
	// A field of an odd type is left at zero, and the others are still read.
	err := json.Unmarshal(body, &list)
	if _, oddType := errors.AsType[*json.UnmarshalTypeError](err); err != nil && !oddType {
		return nil, err
	}
	if list.Data != nil && len(list.Data) == 0 {
		return nil, ErrNoModels
	}
	whole := func(n float64) int { return int(min(max(n, 0), 1<<30)) }
	models := make([]Model, len(list.Data))
	for i, m := range list.Data {
		models[i] = Model{
			ID:         m.ID,
			Server:     wire.ServerOfOwner(m.OwnedBy),
			MaxContext: whole(max(m.MaxModelLen, m.ContextWindow, m.MaxInputTokens, m.Meta.Context)),
			VocabSize:  whole(m.Meta.Vocab),
			Simulated:  m.Simulated,
			Basis:      string(m.Basis),
			LiteLLM:    m.OwnedBy == "openai" && m.Created == liteLLMCreated,
		}
	}
	// A LoRA adapter has its parent's limit, which vLLM does not repeat.
	limits := make(map[string]int)
	for _, m := range models {
		limits[m.ID] = m.MaxContext
	}
	for i, m := range list.Data {
		if m.Parent != "" {
			models[i].MaxContext = cmp.Or(models[i].MaxContext, limits[m.Parent])
		}
	}
	return models, nil
}
