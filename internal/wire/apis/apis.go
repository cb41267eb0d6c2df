// Package apis lists the implementations of wire.API.
package apis

import (
	"fmt"
	"strings"

	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/internal/wire/anthropic"
	"github.com/turnload/turnload/internal/wire/openai"
)

// All returns the APIs, the default first.
func All() []wire.API {
	return []wire.API{openai.Completions{}, openai.Chat{}, anthropic.Messages{}, openai.Responses{}}
}

// Named returns the API with a name, in any letter case, or the default for "".
func Named(name string) (wire.API, error) {
	for _, api := range All() {
		if name == "" || strings.EqualFold(name, api.Name()) {
			return api, nil
		}
	}
	return nil, fmt.Errorf("%q is not completions, chat, messages or responses", name)
}

// ForRoute returns the API that is served at a path, or nil.
func ForRoute(path string) wire.API {
	for _, api := range All() {
		if path == api.Route() {
			return api
		}
	}
	return nil
}
