package wire

import (
	"bytes"
	"errors"
	"math/bits"
	"sync/atomic"

	"github.com/valyala/fastjson"
)

// ErrNotJSON reports an event whose data is neither a JSON object nor [DONE].
var ErrNotJSON = errors.New("an event is not a JSON object")

// A Decoder decodes events without allocating. The zero value is ready, and
// many streams may share one.
type Decoder struct {
	parsers fastjson.ParserPool
	pattern atomic.Pointer[pattern]
	// parsed counts the plain token events that did not match the pattern.
	parsed atomic.Uint32
}

// Decode fills e from the data of an event. It may overwrite data.
func (d *Decoder) Decode(api API, data []byte, e *Event) error {
	e.reset()
	if p := d.pattern.Load(); p != nil && p.api == api && p.match(data, e) {
		e.Token = e.hasOutput()
		return nil
	}
	learnable := len(data) < 1<<10 && bytes.Count(data, []byte("[")) <= 2 // the choices and the token ids, but no prompt ids
	if err := d.Parse(api, data, e); err != nil {
		return err
	}
	// A pattern is learned at the 1st, 2nd, 4th, ... mismatch. That settles on the most common
	// shape, and costs next to nothing with a server whose events share none.
	if learnable && e.isPlain() && bits.OnesCount32(d.parsed.Add(1)) == 1 {
		d.learn(api, data)
	}
	return nil
}

// isPlain reports an event that says nothing but some text or ids.
func (e *Event) isPlain() bool {
	return e.Token && !e.Done && len(e.Reasoning)+len(e.Calls) == 0 && e.Error == "" && e.FinishReason == "" && e.Usage == NoUsage()
}

// Parse is Decode without the pattern. It is slower, but always reads the reply's id and its workers.
func (d *Decoder) Parse(api API, data []byte, e *Event) error {
	e.reset()
	data = bytes.TrimSpace(data)
	if len(data) == 0 || string(data) == "[DONE]" {
		e.Done = len(data) > 0
		return nil
	}
	data = DropPromptIDs(data)
	parser := d.parsers.Get()
	object, err := parser.ParseBytes(data)
	if err != nil || object.Type() != fastjson.TypeObject {
		return ErrNotJSON
	}
	api.DecodeEvent(object, e)
	e.Token = e.hasOutput()
	if len(data) < 64<<10 {
		d.parsers.Put(parser)
	}
	return nil
}

// DropPromptIDs empties, in place, the list in which vLLM and SGLang repeat
// the prompt's ids. The list may be unfinished. Parsing it would cost
// milliseconds and megabytes for every request, and tell nothing.
func DropPromptIDs(data []byte) []byte {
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
