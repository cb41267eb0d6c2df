package wire

import (
	"bytes"
	"cmp"

	"github.com/valyala/fastjson"
)

// Stored is what a request of Responses says of the history that its server keeps.
// The prompt is then its tools and instructions, that history, and its input.
type Stored struct {
	// PreviousResponse or Conversation names the history that the request goes on from.
	PreviousResponse, Conversation string
	// Instructions reports that the system prompt holds for this request only. One in the input becomes history.
	Instructions bool
	// NoStore reports "store": false, so that no request can name this one's response.
	NoStore bool
}

// Continues reports whether the prompt's start is on the server, and not in the request.
func (s Stored) Continues() bool { return s.PreviousResponse != "" || s.Conversation != "" }

// PrecedesHistory reports whether a chunk is of the tools or the instructions.
func (s Stored) PrecedesHistory(c Chunk) bool {
	return c.Message == Preamble && (c.Kind == PartTool || s.Instructions)
}

// read takes what a member of a body says, if anything.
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
