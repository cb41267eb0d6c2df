package openai

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
)

// BodyOptions say what the streamed requests of a run have in common.
type BodyOptions struct {
	Chat   bool
	Server Server
	// Model is left out of the body if empty.
	Model string
	// TokenIDs asks for the generated ids, where the dialect has a way to.
	TokenIDs bool
	// Extra is a JSON object, or empty. Its fields replace ours, an object is
	// merged into ours, and null leaves a field out.
	Extra string
}

// A BodyFormat writes what goes around the prompt in a request's body.
type BodyFormat struct {
	// Route is where the requests go.
	Route string

	fixed     []byte // the opening brace and the fields that never change
	minTokens bool
	promptKey string
}

// NewBodyFormat returns the format for some options. Only Extra can be at fault.
func NewBodyFormat(o BodyOptions) (BodyFormat, error) {
	f := BodyFormat{Route: RouteCompletions, promptKey: "prompt", minTokens: o.Server.ForcesLength()}
	if o.Chat {
		f.Route, f.promptKey = RouteChat, "messages"
	}
	fields := map[string]json.RawMessage{
		"stream":         []byte("true"),
		"stream_options": []byte(`{"include_usage":true}`),
		"temperature":    []byte("0"),
	}
	if o.Model != "" {
		fields["model"], _ = json.Marshal(o.Model) // a string always marshals
	}
	if o.Server.ForcesLength() {
		fields["ignore_eos"] = []byte("true")
	}
	if name, value := o.Server.tokenIDField(); o.TokenIDs && !o.Chat && name != "" {
		fields[name] = []byte(value)
	}

	var extra map[string]json.RawMessage
	if o.Extra != "" && (json.Unmarshal([]byte(o.Extra), &extra) != nil || extra == nil) {
		return f, errors.New(`not a JSON object, such as '{"top_k":1}'`)
	}
	for _, name := range slices.Sorted(maps.Keys(extra)) {
		if slices.Contains([]string{"prompt", "messages", "stream", "max_tokens", "max_completion_tokens"}, name) {
			return f, fmt.Errorf("%q is set by each turn, and cannot be replaced", name)
		}
		f.minTokens = f.minTokens && name != "min_tokens"
		if string(extra[name]) == "null" {
			delete(fields, name)
		} else {
			fields[name] = merged(fields[name], extra[name])
		}
	}
	object, err := json.Marshal(fields)
	if err != nil {
		return f, err
	}
	f.fixed = object[:len(object)-1]
	return f, nil
}

// merged returns theirs, with the fields that only ours has if both are objects.
func merged(ours, theirs json.RawMessage) json.RawMessage {
	var both map[string]json.RawMessage
	if json.Unmarshal(ours, &both) != nil || json.Unmarshal(theirs, &both) != nil {
		return theirs
	}
	object, _ := json.Marshal(both) // it holds only valid JSON
	return object
}

// AppendHead appends the body up to the prompt's value. A closing brace must follow that value.
func (f *BodyFormat) AppendHead(dst []byte, maxTokens int) []byte {
	dst = append(dst, f.fixed...)
	dst = strconv.AppendInt(append(dst, `,"max_tokens":`...), int64(maxTokens), 10)
	if f.minTokens {
		dst = strconv.AppendInt(append(dst, `,"min_tokens":`...), int64(maxTokens), 10)
	}
	return append(append(append(dst, `,"`...), f.promptKey...), `":`...)
}
