package openai

import (
	"encoding/json"
	"net/http"
)

// ErrorBody returns an error as vLLM words it, for a response or for an event.
func ErrorBody(status int, message string) []byte {
	var body struct {
		Error struct {
			Message string  `json:"message"`
			Type    string  `json:"type"`
			Param   *string `json:"param"`
			Code    int     `json:"code"`
		} `json:"error"`
	}
	body.Error.Message, body.Error.Code = message, status
	switch {
	case status == http.StatusNotFound:
		body.Error.Type = "NotFoundError"
	case status < http.StatusInternalServerError:
		body.Error.Type = "BadRequestError"
	default:
		body.Error.Type = "InternalServerError"
	}
	text, _ := json.Marshal(body) // strings and numbers always marshal
	return text
}
