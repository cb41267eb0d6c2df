package openai

import (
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
}

// ErrNoModels reports a list that is there, but empty.
var ErrNoModels = errors.New("the server lists no model")

// ParseModels reads the answer of /v1/models.
func ParseModels(body []byte) ([]Model, error) {
	var list struct {
		Data []struct {
			ID            string  `json:"id"`
			OwnedBy       string  `json:"owned_by"`
			MaxModelLen   float64 `json:"max_model_len"`
			ContextWindow float64 `json:"context_window"`
			Simulated     bool    `json:"simulated"`
			Meta          struct {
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
			Server:     wire.ServerOwning(m.OwnedBy),
			MaxContext: whole(max(m.MaxModelLen, m.ContextWindow, m.Meta.Context)),
			VocabSize:  whole(m.Meta.Vocab),
			Simulated:  m.Simulated,
		}
	}
	return models, nil
}
