package wire

import (
	"bytes"
	"cmp"

	"github.com/valyala/fastjson"
)

// Stored is what a Responses request says about the history that its server keeps. The full prompt is then
// the request's tools and instructions, that history, and the request's input.
type Stored struct {
	// PreviousResponse or Conversation names the history that the request goes on from.
	PreviousResponse, Conversation string
	// Instructions reports that the system prompt came as "instructions", which the
	// server does not add to the history.
	Instructions bool
	// NoStore reports "store": false, so that no request can name this one's response.
	NoStore bool
}

// Continues reports whether the start of the prompt is stored on the server.
func (s Stored) Continues() bool { return s.PreviousResponse != "" || s.Conversation != "" }

// PrecedesHistory reports whether a chunk is of the tools or the instructions.
func (s Stored) PrecedesHistory(c Chunk) bool {
	return c.Message == Preamble && (c.Kind == PartTool || s.Instructions)
}

// read notes a member of a body, if it is about stored history.
func (s *Stored) read(field Field) {
	switch field.Name {
	case "previous_response_id":
		s.PreviousResponse = fastjson.GetString(field.Value)
	case "conversation":
		s.Conversation = cmp.Or(fastjson.GetString(field.Value), fastjson.GetString(field.Value, "id"))
	case "instructions":
		s.Instructions = bytes.HasPrefix(field.Value, []byte(`"`)) && len(field.Value) > len(`""`)
	case "store":
		s.NoStore = string(field.Value) == "false"
	}
}
