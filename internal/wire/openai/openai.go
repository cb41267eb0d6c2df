// Package openai implements wire.API for OpenAI's APIs, as vLLM and its peers serve them.
package openai

import "github.com/turnload/turnload/internal/wire"

// The routes.
const (
	RouteCompletions = "/v1/completions"
	RouteChat        = "/v1/chat/completions"
	RouteResponses   = "/v1/responses"
	RouteModels      = "/v1/models"
)

// common has the methods that are the same in all of OpenAI's APIs.
type common struct{}

func (common) AuthHeaders(key string) []wire.Header {
	if key == "" {
		return nil
	}
	return []wire.Header{{Name: "Authorization", Value: "Bearer " + key}}
}

func (common) ErrorBody(status int, message string) []byte { return ErrorBody(status, message) }
