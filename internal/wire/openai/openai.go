// Package openai implements wire.API for OpenAI's APIs, as vLLM and its peers serve them.
package openai

import (
	"fmt"
	"net/http"

	"github.com/turnload/turnload/internal/wire"
)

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

// ErrorBody returns an error as vLLM words it, for a response or for an event.
func ErrorBody(status int, message string) []byte {
	kind := "InternalServerError"
	if status == http.StatusNotFound {
		kind = "NotFoundError"
	} else if status < http.StatusInternalServerError {
		kind = "BadRequestError"
	}
	return fmt.Appendf(nil, `{"error":{"message":%s,"type":%q,"param":null,"code":%d}}`, wire.AppendString(nil, message), kind, status)
}
