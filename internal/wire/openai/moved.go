package openai

import (
	"encoding/json"

	"github.com/turnload/turnload/internal/wire"
)

// These have moved to package wire, and stay until their users have followed.
const (
	HeaderRequestID      = wire.HeaderRequestID
	HeaderSessionID      = wire.HeaderSessionID
	HeaderSessionTurn    = wire.HeaderSessionTurn
	HeaderRoutedInstance = wire.HeaderRoutedInstance
	HeaderPolicyDecision = wire.HeaderPolicyDecision
	SizingSuffix         = wire.SizingSuffix
	Unreported           = wire.Unreported
	TransferField        = wire.TransferField
)

type (
	Usage  = wire.Usage
	Event  = wire.Event
	Field  = wire.Field
	Server = wire.Server
)

var (
	NoUsage        = wire.NoUsage
	ErrorMessage   = wire.ErrorMessage
	DropPromptEcho = wire.DropPromptEcho
	TransferParams = wire.TransferParams
)

type Decoder struct{ decoder wire.Decoder }

func (d *Decoder) Decode(data []byte, e *Event) error { return d.decoder.Decode(Chat{}, data, e) }

type Message struct {
	Role    string
	Content []byte
}

type IncomingRequest struct {
	Model                                string
	IDs                                  []uint32
	Text                                 []byte
	Messages                             []Message
	Prompts, MinTokens                   int
	Stream, IncludeUsage, ReturnTokenIDs bool
	MaxTokens                            *int
	KVTransfer                           json.RawMessage
	*wire.Request
}

func ParseRequest(body []byte, chat bool) (*IncomingRequest, error) {
	var api wire.API = Completions{}
	if chat {
		api = Chat{}
	}
	r, err := api.ParseRequest(body)
	if err != nil {
		return nil, err
	}
	var messages []Message
	if chat {
		if len(r.Conversation.System) > 0 {
			messages = append(messages, Message{"system", r.Conversation.System})
		}
		for _, m := range r.Conversation.Messages {
			messages = append(messages, Message{string(m.Role), m.Text})
		}
	}
	return &IncomingRequest{r.Model, r.IDs, r.Text, messages, r.Prompts, r.MinTokens, r.Stream, r.IncludeUsage, r.ReturnTokenIDs, r.MaxTokens, r.KVTransfer, r}, nil
}
