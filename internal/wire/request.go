package wire

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/valyala/fastjson"
)

// TransferField is where vLLM's prefill and decode workers take, and give, the
// parameters of a KV transfer.
const TransferField = "kv_transfer_params"

// A Request is a request of any API as a server reads it.
// What only an engine can judge, such as a length or a model's name, is not checked.
type Request struct {
	Model string
	// ID is the body's request_id, and UserID its metadata.user_id.
	ID, UserID string

	// A completion has IDs or Text, and the other APIs have a Conversation.
	IDs          []uint32
	Text         []byte
	Conversation *Conversation
	// Prompts is above 1 for a batch, whose prompts are joined in IDs or Text.
	Prompts int
	// Stored means something only in Responses.
	Stored Stored

	Stream         bool
	IncludeUsage   bool
	IgnoreEOS      bool
	ReturnTokenIDs bool
	// MaxTokens is nil if the request sets no limit.
	MaxTokens *int
	MinTokens int
	// ToolChoice is tool_choice, or the type of one that is an object.
	ToolChoice string
	// KVTransfer is the object kv_transfer_params, or nil.
	KVTransfer json.RawMessage

	fields []Field
}

// A Field is one member of a request body. Its value is JSON.
type Field struct {
	Name  string
	Value []byte
}

// ParseRequest is the shared part of API.ParseRequest. It calls read for each member of the body,
// and read passes those that are not specific to its API on to ReadOption.
//
// With ErrTooManyParts it returns a Request all the same, which has options but no prompt.
func ParseRequest(body []byte, promptField string, read func(*Request, Field) error) (*Request, error) {
	fields, err := splitObject(body)
	if err != nil {
		return nil, fmt.Errorf("the body is not a JSON object: %w", err)
	}
	r := &Request{Prompts: 1, fields: fields}
	if r.tooManyValues(body, promptField) {
		return optionsOnly(fields), ErrTooManyParts
	}
	for _, field := range fields {
		r.Stored.read(field)
		if err := read(r, field); err != nil {
			return nil, fmt.Errorf("%.64q %w", field.Name, err)
		}
	}
	if tooManyParts(r.Conversation) {
		return optionsOnly(fields), ErrTooManyParts
	}
	if !r.Has(promptField) && (promptField != "input" || !r.Stored.Continues()) {
		return nil, fmt.Errorf("%q is missing", promptField)
	}
	return r, nil
}

func (r *Request) tooManyValues(body []byte, promptField string) bool {
	if promptField != "prompt" {
		return TooManyValues(body)
	}
	// Token ids are read without a parser, and the other members one at a time.
	return slices.ContainsFunc(r.fields, func(f Field) bool { return f.Name != promptField && TooManyValues(f.Value) })
}

// optionsOnly returns a Request without a prompt, by reading only the short members of a body.
func optionsOnly(fields []Field) *Request {
	r := &Request{Prompts: 1, fields: fields}
	for _, field := range fields {
		if len(field.Value) < 64<<10 {
			r.Stored.read(field)
			_ = r.ReadOption(field) // a wrong one is left to the server
		}
	}
	return r
}

// errInvalidJSON follows the name of a field in an error.
var errInvalidJSON = errors.New("is not valid JSON")

// parse parses the value and also validates it, since fastjson's parser is lenient. The parser goes
// first, because only it limits the depth. Some raw control characters in a string still pass, and are
// left to the engine: json.Valid would double the cost of a request.
func (f Field) parse() (*fastjson.Value, error) {
	value, err := fastjson.ParseBytes(f.Value)
	if err != nil || fastjson.ValidateBytes(f.Value) != nil {
		return nil, errInvalidJSON
	}
	return value, nil
}

// ReadOption reads a member that means the same in every API, and checks that any other is JSON.
func (r *Request) ReadOption(field Field) (err error) {
	if !json.Valid(field.Value) {
		return errInvalidJSON
	}
	switch field.Name {
	case "model":
		return decodeAs(field.Value, &r.Model, "a string")
	case "request_id":
		_ = json.Unmarshal(field.Value, &r.ID) // an id that is not a string is ignored
	case "tool_choice":
		r.ToolChoice = cmp.Or(fastjson.GetString(field.Value), fastjson.GetString(field.Value, "type"))
	case "metadata":
		r.UserID = fastjson.GetString(field.Value, "user_id")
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
	case "max_tokens", "max_completion_tokens", "max_output_tokens":
		var limit *int
		limit, err = wholeNumber(field.Value)
		if limit != nil && (r.MaxTokens == nil || field.Name != "max_tokens") { // the newer names win
			r.MaxTokens = limit
		}
	case "min_tokens":
		var minimum *int
		minimum, err = wholeNumber(field.Value)
		if minimum != nil {
			r.MinTokens = *minimum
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
func (r *Request) Has(name string) bool { return hasField(r.fields, name) }

func hasField(fields []Field, name string) bool {
	return slices.ContainsFunc(fields, func(f Field) bool { return f.Name == name })
}

// Rewrite returns a copy of the body in which the given fields are set, or
// removed if they have no value. All other values keep their bytes.
func (r *Request) Rewrite(changes ...Field) []byte {
	kept := slices.DeleteFunc(slices.Clone(r.fields), func(f Field) bool { return hasField(changes, f.Name) })
	body := []byte("{")
	for _, field := range append(kept, changes...) {
		if field.Value == nil {
			continue
		}
		if len(body) > 1 {
			body = append(body, ',')
		}
		body = append(append(AppendString(body, field.Name), ':'), field.Value...)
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
