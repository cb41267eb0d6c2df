// Package openai speaks the OpenAI-style API of LLM servers: request bodies,
// each server's dialect, streamed events and errors.
//
// It is strict in what it sends and lenient in what it accepts, since the
// servers differ from each other and from version to version.
package openai

import (
	"bytes"
	"errors"
	"math"
	"math/bits"
	"sync"
	"sync/atomic"

	"github.com/valyala/fastjson"
)

// The routes of the API.
const (
	RouteCompletions = "/v1/completions"
	RouteChat        = "/v1/chat/completions"
	RouteModels      = "/v1/models"
)

// The headers that client, proxy and simulator exchange.
const (
	HeaderRequestID      = "X-Request-Id"
	HeaderSessionID      = "X-Session-Id"
	HeaderSessionTurn    = "X-Session-Turn"
	HeaderRoutedInstance = "X-Routed-Instance"
	HeaderPolicyDecision = "X-Policy-Decision"
)

// SizingSuffix ends the session id of the requests that size chat prompts before
// a run. They reach a server's logs, but have no record.
const SizingSuffix = "-sizing"

// Unreported stands for a count that the server did not give.
const Unreported = -1

// Usage is the server's own count of tokens. Any field may be Unreported.
type Usage struct{ Prompt, Completion, Cached int }

// NoUsage returns a Usage in which nothing is reported.
func NoUsage() Usage { return Usage{Unreported, Unreported, Unreported} }

// Update takes over the counts that a later report gives.
func (u *Usage) Update(later Usage) {
	if later.Prompt != Unreported {
		u.Prompt = later.Prompt
	}
	if later.Completion != Unreported {
		u.Completion = later.Completion
	}
	if later.Cached != Unreported {
		u.Cached = later.Cached
	}
}

// An Event is one event of a stream, or a whole unstreamed response. Decoding
// the next one into it reuses its memory.
type Event struct {
	// Token reports generated output: text, reasoning, a tool call or a token
	// id. This is the one test by which a first token is recognized.
	Token bool
	// Done reports the closing [DONE], which does not imply success.
	Done bool
	// Error is the message of an error event.
	Error string
	// Text is all that was generated, of whatever kind.
	Text []byte
	// Aside reports that some Text is reasoning or a tool call, which a chat
	// template does not render again as it was generated.
	Aside        bool
	IDs          []uint32
	FinishReason string
	Usage        Usage
}

// ErrNotJSON reports an event whose data is neither a JSON object nor [DONE].
var ErrNotJSON = errors.New("an event is not a JSON object")

// A Decoder decodes events without allocating. The zero value is ready, and
// many streams may share one.
type Decoder struct {
	parsers  sync.Pool
	skeleton atomic.Pointer[skeleton]
	// parsed counts the ordinary token events that fitted no skeleton.
	parsed atomic.Uint32
}

// Decode fills e from the data of an event. It may overwrite data.
func (d *Decoder) Decode(data []byte, e *Event) error {
	e.reset()
	if s := d.skeleton.Load(); s != nil && s.match(data, e) {
		e.Token = len(e.Text) > 0 || len(e.IDs) > 0
		return nil
	}
	learnable := len(data) < 1<<10 && bytes.Count(data, []byte("[")) <= 2 // the choices and the ids: no echo
	if err := d.parse(data, e); err != nil {
		return err
	}
	// Learning ever more rarely settles on the commonest shape, and costs next
	// to nothing with a server whose events have none in common.
	if learnable && e.isOrdinary() && bits.OnesCount32(d.parsed.Add(1)) == 1 {
		d.learn(data)
	}
	return nil
}

func (e *Event) reset() { *e = Event{Text: e.Text[:0], IDs: e.IDs[:0], Usage: NoUsage()} }

// isOrdinary reports an event that says nothing but some plain text or ids.
func (e *Event) isOrdinary() bool {
	return e.Token && !e.Aside && e.Error == "" && e.FinishReason == "" && e.Usage == NoUsage()
}

func (d *Decoder) parse(data []byte, e *Event) error {
	e.reset()
	data = bytes.TrimSpace(data)
	if len(data) == 0 || string(data) == "[DONE]" {
		e.Done = len(data) > 0
		return nil
	}
	data = DropPromptEcho(data)
	parser, ok := d.parsers.Get().(*fastjson.Parser)
	if !ok {
		parser = new(fastjson.Parser)
	}
	root, err := parser.ParseBytes(data)
	if err != nil || root.Type() != fastjson.TypeObject {
		return ErrNotJSON
	}
	e.read(root)
	if len(data) < 64<<10 {
		d.parsers.Put(parser)
	}
	return nil
}

// DropPromptEcho empties, in place, the list in which vLLM and SGLang repeat
// the prompt's ids. The list may be unfinished. Parsing it would cost
// milliseconds and megabytes for every request, and tell nothing.
func DropPromptEcho(data []byte) []byte {
	_, rest, found := bytes.Cut(data, []byte(`"prompt_token_ids"`))
	list, isList := bytes.CutPrefix(bytes.TrimLeft(rest, ": \t\n"), []byte("["))
	if !found || !isList || bytes.HasPrefix(list, []byte("[")) {
		return data
	}
	head := data[:len(data)-len(list)]
	if end := bytes.IndexByte(list, ']'); end >= 0 {
		return append(head, list[end:]...)
	}
	return head
}

func (e *Event) read(root *fastjson.Value) {
	var cacheTimings *fastjson.Value
	root.GetObject().Visit(func(key []byte, value *fastjson.Value) {
		switch string(key) {
		case "choices":
			if choices := value.GetArray(); len(choices) > 0 {
				e.readChoice(choices[0])
			}
		case "usage":
			e.Usage = readUsage(value)
		case "timings":
			cacheTimings = value.Get("cache_n")
		case "nvext":
			e.readIDs(value.GetArray("completion_token_ids"))
		case "error":
			e.Error = nestedError(value)
		}
	})
	if e.Usage.Cached == Unreported {
		e.Usage.Cached = count(cacheTimings) // older llama.cpp has it only there
	}
	if e.Error == "" && !root.Exists("choices") {
		e.Error = flatError(root)
	}
	e.Token = e.Token || len(e.Text) > 0 || len(e.IDs) > 0
}

func readUsage(value *fastjson.Value) Usage {
	usage := Usage{
		Prompt:     count(value.Get("prompt_tokens")),
		Completion: count(value.Get("completion_tokens")),
		Cached:     count(value.Get("prompt_tokens_details", "cached_tokens")),
	}
	// No prompt is empty: such a zero stands where the server has not counted.
	if usage.Prompt == 0 {
		if usage.Completion <= 0 {
			return NoUsage()
		}
		usage.Prompt = Unreported
	}
	return usage
}

func (e *Event) readChoice(choice *fastjson.Value) {
	var logprobs []*fastjson.Value
	choice.GetObject().Visit(func(key []byte, value *fastjson.Value) {
		switch string(key) {
		case "text":
			e.Text = append(e.Text, value.GetStringBytes()...)
		case "delta", "message":
			e.readDelta(value)
		case "token_ids":
			e.readIDs(value.GetArray())
		case "logprobs":
			logprobs = value.GetArray("content")
		case "finish_reason":
			e.FinishReason = string(value.GetStringBytes())
		}
	})
	if len(e.IDs) == 0 {
		for _, entry := range logprobs {
			e.readID(entry.Get("id"))
		}
	}
}

func (e *Event) readDelta(delta *fastjson.Value) {
	reasoning := delta.GetStringBytes("reasoning")
	if len(reasoning) == 0 { // some versions send the same text under both names
		reasoning = delta.GetStringBytes("reasoning_content")
	}
	e.Text = append(e.Text, reasoning...)
	calls := delta.GetArray("tool_calls")
	for _, call := range calls {
		e.Text = append(e.Text, call.GetStringBytes("function", "name")...)
		e.Text = append(e.Text, call.GetStringBytes("function", "arguments")...)
	}
	e.Text = append(e.Text, delta.GetStringBytes("content")...)
	e.Text = append(e.Text, delta.GetStringBytes("refusal")...)
	e.Aside = len(reasoning) > 0 || len(calls) > 0
	e.Token = e.Aside
}

func (e *Event) readIDs(values []*fastjson.Value) {
	if len(e.IDs) > 0 {
		return // the same ids, under another name
	}
	for _, value := range values {
		e.readID(value)
	}
}

func (e *Event) readID(value *fastjson.Value) {
	if id := count(value); id != Unreported {
		e.IDs = append(e.IDs, uint32(id))
	}
}

// count reads a whole number that is not negative; anything else is Unreported.
func count(value *fastjson.Value) int {
	if value == nil || value.Type() != fastjson.TypeNumber {
		return Unreported
	}
	n, err := value.Float64()
	if err != nil || n < 0 || n > math.MaxInt32 || n != math.Trunc(n) {
		return Unreported
	}
	return int(n)
}
