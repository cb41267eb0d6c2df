package openai

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"
	"slices"
)

// TransferField is where vLLM's prefill and decode workers take, and give, the
// parameters of a KV transfer.
const TransferField = "kv_transfer_params"

// An IncomingRequest is a completion or chat request as a server reads it.
// What only an engine can judge, such as a length or a model's name, is not checked.
type IncomingRequest struct {
	Model string

	// A completion has IDs or Text, and a chat has Messages.
	IDs      []uint32
	Text     []byte
	Messages []Message
	// Prompts is above 1 for a batch, whose prompts are joined in IDs or Text.
	Prompts int

	Stream         bool
	IncludeUsage   bool
	IgnoreEOS      bool
	ReturnTokenIDs bool
	// MaxTokens is max_completion_tokens, else max_tokens, else nil.
	MaxTokens *int
	MinTokens int
	// KVTransfer is the object kv_transfer_params, or nil.
	KVTransfer json.RawMessage

	fields []Field
}

// A Field is one member of a request body. Its value is JSON.
type Field struct {
	Name  string
	Value []byte
}

// ParseRequest reads the body of a request to RouteChat, if chat is set, or to
// RouteCompletions. Its errors are fit for a 400. Of the result, only Has and
// Rewrite need body to stay as it is.
func ParseRequest(body []byte, chat bool) (*IncomingRequest, error) {
	fields, err := splitObject(body)
	if err != nil {
		return nil, fmt.Errorf("the body is not a JSON object: %w", err)
	}
	r := &IncomingRequest{fields: fields}
	var maxCompletionTokens *int
	for _, field := range fields {
		switch {
		case field.Name == "prompt" && !chat:
			err = r.readPrompt(field.Value)
		case field.Name == "messages" && chat:
			err = r.readMessages(field.Value)
		case field.Name == "max_completion_tokens":
			maxCompletionTokens, err = wholeNumber(field.Value)
		default:
			err = r.readOption(field)
		}
		if err != nil {
			return nil, fmt.Errorf("%.64q %w", field.Name, err)
		}
	}
	if maxCompletionTokens != nil {
		r.MaxTokens = maxCompletionTokens
	}
	switch {
	case r.Prompts > 0:
		return r, nil
	case chat:
		return nil, errors.New(`"messages" is missing`)
	}
	return nil, errors.New(`"prompt" is missing`)
}

var errInvalidJSON = errors.New("is not valid JSON")

func (r *IncomingRequest) readOption(field Field) (err error) {
	if !json.Valid(field.Value) {
		return errInvalidJSON
	}
	switch field.Name {
	case "model":
		return decodeAs(field.Value, &r.Model, "a string")
	case "stream":
		return decodeAs(field.Value, &r.Stream, "true or false")
	case "ignore_eos":
		return decodeAs(field.Value, &r.IgnoreEOS, "true or false")
	case "return_token_ids":
		return decodeAs(field.Value, &r.ReturnTokenIDs, "true or false")
	case "stream_options":
		var options struct {
			IncludeUsage bool `json:"include_usage"`
		}
		err = decodeAs(field.Value, &options, `an object such as {"include_usage": true}`)
		r.IncludeUsage = options.IncludeUsage
	case "max_tokens":
		r.MaxTokens, err = wholeNumber(field.Value)
	case "min_tokens":
		var least *int
		if least, err = wholeNumber(field.Value); least != nil {
			r.MinTokens = *least
		}
	case TransferField:
		if field.Value[0] == '{' {
			r.KVTransfer = slices.Clone(field.Value)
		} else if string(field.Value) != "null" {
			return errors.New("must be an object")
		}
	}
	return err
}

// decodeAs decodes a value, or says what it should have been. A null changes nothing.
func decodeAs[T any](value []byte, into *T, want string) error {
	if json.Unmarshal(value, into) != nil {
		return errors.New("must be " + want)
	}
	return nil
}

// wholeNumber returns nil for a null. Like vLLM, it takes 16.0 for 16.
func wholeNumber(value []byte) (*int, error) {
	var n *float64
	if err := decodeAs(value, &n, "a whole number"); err != nil || n == nil {
		return nil, err
	}
	if *n != math.Trunc(*n) || math.Abs(*n) > math.MaxInt32 {
		return nil, errors.New("must be a whole number that fits 32 bits")
	}
	return new(int(*n)), nil
}

// Has reports whether the body has a field, even a null one.
func (r *IncomingRequest) Has(name string) bool { return hasField(r.fields, name) }

func hasField(fields []Field, name string) bool {
	return slices.ContainsFunc(fields, func(f Field) bool { return f.Name == name })
}

// Rewrite returns a copy of the body in which the given fields are set, or
// removed if they have no value. All other values keep their bytes.
func (r *IncomingRequest) Rewrite(changes ...Field) []byte {
	kept := slices.DeleteFunc(slices.Clone(r.fields), func(f Field) bool { return hasField(changes, f.Name) })
	body := []byte("{")
	for _, field := range append(kept, changes...) {
		if field.Value == nil {
			continue
		}
		if len(body) > 1 {
			body = append(body, ',')
		}
		name, _ := json.Marshal(field.Name) // a string always marshals
		body = append(append(append(body, name...), ':'), field.Value...)
	}
	return append(body, '}')
}

// TransferParams returns a copy of the TransferField of a prefill worker's
// answer, or nil if it has none.
func TransferParams(answer []byte) ([]byte, error) {
	fields, err := splitObject(answer)
	if err != nil {
		return nil, fmt.Errorf("the answer is not a JSON object: %w", err)
	}
	for _, field := range fields {
		if field.Name == TransferField && field.Value[0] == '{' {
			return slices.Clone(field.Value), nil
		}
	}
	return nil, nil
}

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
