package wire

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"sync"
)

// A BodyLayout is what an API puts around the prompt of a streamed request.
type BodyLayout struct {
	// Fields never change. Their values are JSON.
	Fields map[string]json.RawMessage
	// LengthFields are set to the number of output tokens. The first is max_tokens or its equivalent.
	LengthFields []string
	// NewerLengthField, if set, replaces LengthFields[0] for a server that refuses that name.
	NewerLengthField string
	// LengthSlack is how many tokens fewer than that limit some versions of the server generate.
	LengthSlack int
	// IDField, if the server has one, takes the request's id.
	IDField string
	// Reserved are the fields that the user cannot replace.
	Reserved []string
}

// BodyOptions say what the requests of a run have in common.
type BodyOptions struct {
	Server Server
	// Model is left out of the body if empty.
	Model string
	// TokenIDs asks for the generated ids, where the dialect has a way to.
	TokenIDs bool
	// Extra is a JSON object, or empty. Its fields replace ours, objects and
	// lists are merged into ours, and null leaves a field out.
	Extra string
}

// A BodyWriter writes the bodies of streamed requests. Write is safe for concurrent use.
type BodyWriter struct {
	api    API
	layout BodyLayout
	// opening is the brace and the fields that never change, and withoutModel the same for a Body that names its own.
	opening, withoutModel []byte
	buffers               sync.Pool
}

// NewBodyWriter returns a writer of requests to an API. It fails only if Extra is invalid.
func NewBodyWriter(api API, o BodyOptions) (*BodyWriter, error) {
	layout := api.BodyLayout(o.Server, o.TokenIDs)
	layout.Fields["stream"] = []byte("true")
	layout.Fields["temperature"] = []byte("0")
	if o.Model != "" {
		layout.Fields["model"] = AppendString(nil, o.Model)
	}
	if err := layout.apply(o.Extra); err != nil {
		return nil, err
	}
	object, err := json.Marshal(layout.Fields)
	if err != nil {
		return nil, err
	}
	delete(layout.Fields, "model")
	rest, _ := json.Marshal(layout.Fields) // as the whole did
	b := &BodyWriter{api: api, layout: layout, opening: object[:len(object)-1], withoutModel: rest[:len(rest)-1]}
	b.buffers.New = func() any { return bufio.NewWriterSize(nil, jsonBufferSize) }
	return b, nil
}

func (l *BodyLayout) apply(extraBody string) error {
	var extra map[string]json.RawMessage
	if extraBody != "" && (json.Unmarshal([]byte(extraBody), &extra) != nil || extra == nil) {
		return errors.New(`not a JSON object, such as '{"top_k":1}'`)
	}
	for _, name := range slices.Sorted(maps.Keys(extra)) {
		if name == l.LengthFields[0] && l.NewerLengthField != "" && string(extra[name]) == "null" {
			l.LengthFields[0] = l.NewerLengthField
			continue
		}
		if name == "n" && string(extra[name]) != "1" && string(extra[name]) != "null" {
			return errors.New(`"n" asks for several replies, whose tokens would be timed as one`)
		}
		if name == l.IDField {
			l.IDField = ""
		}
		if name == "stream" || slices.Contains(l.Reserved, name) {
			return fmt.Errorf("%q is set by each turn, and cannot be replaced", name)
		}
		l.LengthFields = slices.DeleteFunc(l.LengthFields, func(field string) bool { return field == name })
		if string(extra[name]) == "null" {
			delete(l.Fields, name)
		} else {
			l.Fields[name] = merged(l.Fields[name], extra[name])
		}
	}
	return nil
}

// merged combines two JSON objects, or two lists of strings. Otherwise, and
// wherever both have a member, theirs wins.
func merged(ours, theirs json.RawMessage) json.RawMessage {
	var ourList, theirList []string
	if json.Unmarshal(ours, &ourList) == nil && json.Unmarshal(theirs, &theirList) == nil && theirList != nil {
		ourList = slices.DeleteFunc(ourList, func(element string) bool { return slices.Contains(theirList, element) })
		list, _ := json.Marshal(append(ourList, theirList...)) // strings always marshal
		return list
	}
	var ourFields, theirFields map[string]json.RawMessage
	if json.Unmarshal(ours, &ourFields) != nil || json.Unmarshal(theirs, &theirFields) != nil || theirFields == nil {
		return theirs
	}
	for name, value := range theirFields {
		if string(value) == "null" {
			delete(ourFields, name)
		} else {
			ourFields[name] = merged(ourFields[name], value)
		}
	}
	object, _ := json.Marshal(ourFields) // it holds only valid JSON
	return object
}

// UseNewerLengthField has later bodies carry the NewerLengthField, if there is one. Call it only while no request is in flight.
func (b *BodyWriter) UseNewerLengthField() {
	b.layout.LengthFields[0] = cmp.Or(b.layout.NewerLengthField, b.layout.LengthFields[0])
}

// ForcesLength reports whether the bodies tell the server to generate exactly MaxTokens.
func (b *BodyWriter) ForcesLength() bool { return string(b.layout.Fields["ignore_eos"]) == "true" }

// LengthSlack returns how many tokens the caller must add to MaxTokens for a server that stops short of it.
func (b *BodyWriter) LengthSlack() int { return b.layout.LengthSlack }

// A Body is what differs between the requests of a run.
type Body struct {
	// Model, unless empty, replaces that of the BodyOptions.
	Model     string
	Prompt    Prompt
	MaxTokens int
	RequestID string
}

// Write writes a body in small pieces, so that no prompt needs a buffer of its size.
func (b *BodyWriter) Write(dst io.Writer, body Body) error {
	w := JSONWriter{b.buffers.Get().(*bufio.Writer)}
	defer b.buffers.Put(w.buffer)
	w.buffer.Reset(dst)
	defer w.buffer.Reset(nil)

	if body.Model == "" {
		w.Bytes(b.opening)
	} else {
		w.Bytes(b.withoutModel)
		w.Raw(`,"model":`)
		w.String(body.Model)
	}
	for _, name := range b.layout.LengthFields {
		w.Raw(`,"`, name, `":`, strconv.Itoa(body.MaxTokens))
	}
	if b.layout.IDField != "" && body.RequestID != "" {
		w.Raw(`,"`, b.layout.IDField, `":`)
		w.String(body.RequestID)
	}
	w.Raw(",")
	b.api.WritePrompt(w, body.Prompt)
	w.Raw("}")
	return w.buffer.Flush()
}
