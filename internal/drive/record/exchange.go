package record

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/turnload/turnload/internal/drive/proxy"
	"github.com/turnload/turnload/internal/ingest/recording"
	"github.com/turnload/turnload/internal/schema"
	"github.com/turnload/turnload/internal/units"
	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/internal/wire/openai"
)

// maxBody is the largest request that is recorded, once unpacked. It holds several million tokens.
const maxBody = 64 << 20

// Why a prompt was not read. No error may quote a request.
var (
	errBehind       = errors.New("requests end faster than the recorder's CPU can hash them")
	errBodyTooLarge = errors.New("a request is larger than the limit of 64 MiB")
)

// An exchange is a request and its answer, from the request's arrival until its
// row is written. All that costs time waits for the answer's end, so that it delays no token.
type exchange struct {
	recorder *Recorder
	request  proxy.Observed
	// released is set once the body is gone, and unread if that was before it had been read.
	released bool
	unread   error

	status   int
	outcome  schema.Outcome
	answer   answerReader
	tooLarge bool
	// A compressed answer is kept as it came, in packed.
	encoding string
	packed   []byte

	start, firstByte, end time.Time
}

func (x *exchange) Header(status int, encoding string) { x.status, x.encoding = status, encoding }

func (x *exchange) Piece(piece []byte) {
	if x.tooLarge || len(piece) == 0 {
		return
	}
	if !isCompressed(x.encoding) {
		x.tooLarge = x.answer.read(piece) != nil
		return
	}
	if x.packed == nil {
		x.firstByte = time.Now()
	}
	x.packed = append(x.packed, piece...)
	x.tooLarge = len(x.packed) > maxAnswer
}

func (x *exchange) End(outcome schema.Outcome) {
	x.outcome, x.end = outcome, time.Now()
	x.recorder.enqueue(x)
}

// shrinkBody keeps a body that will not be read, or the spare room in a huge buffer, from filling the backlog.
func (x *exchange) shrinkBody() {
	if body := x.request.Body; len(body) > maxBody {
		x.releaseBody(errBodyTooLarge)
	} else if cap(body) > maxBody {
		x.request.Body = bytes.Clone(body)
	}
}

func (x *exchange) releaseBody(unread error) {
	if !x.released {
		x.request.Release()
		x.request.Body, x.released, x.unread = nil, true, unread
	}
}

func (x *exchange) bodySize() int64 { return int64(min(cap(x.request.Body), maxBody)) }

// size returns about how much memory the exchange holds.
func (x *exchange) size() int64 {
	const fixed = 4 << 10
	return x.bodySize() + int64(fixed+cap(x.packed)+cap(x.answer.whole)+x.answer.replyBytes)
}

// row returns why the prompt was not read, if so. The row then has only the usage, or is nil without that.
func (x *exchange) row(encoder *recording.Encoder) (row *recording.Row, unread error) {
	// The recorder stands in production traffic, which a fault in a parser must not stop.
	defer func() {
		if recover() != nil {
			row, unread = nil, x.notUnderstood()
		}
	}()
	request, unread := x.parseRequest()
	x.finishAnswer()
	if unread != nil && x.answer.usage.Prompt == wire.Unreported {
		return nil, unread
	}
	request = cmp.Or(request, new(wire.Request))
	session := x.request.Session.OrUser(request.UserID)
	exchanged := recording.Exchange{
		Session: session.ID, ParentSession: session.Parent, Model: cmp.Or(request.Model, x.request.Model),
		Conversation: conversationOf(request), Reply: x.answer.reply.Message(), Usage: x.answer.usage,
	}
	if x.request.API == (openai.Responses{}) {
		exchanged.Stored = request.Stored
		if !request.Stored.NoStore {
			exchanged.Response = x.answer.id
		}
	}
	row = new(encoder.EncodeWhole(exchanged))
	row.Start, row.ServiceS = units.Unix(x.start), x.sinceStart(x.end)
	if !x.answer.firstToken.IsZero() {
		row.TTFTS = new(x.sinceStart(x.answer.firstToken))
	}
	row.API, row.Status, row.Outcome = x.request.API.Name(), x.status, string(x.outcome)
	return row, unread
}

func (x *exchange) notUnderstood() error {
	return fmt.Errorf("the body of a request to %s was not understood", x.request.API.Route())
}

func (x *exchange) sinceStart(t time.Time) float64 {
	return float64(t.Sub(x.start).Microseconds()) / 1e6
}

func (x *exchange) parseRequest() (request *wire.Request, err error) {
	if x.unread != nil {
		return nil, x.unread
	}
	body := x.request.Body
	if isCompressed(x.request.Encoding) {
		var packed fasthttp.Request
		packed.Header.SetContentEncoding(x.request.Encoding)
		packed.SetBodyRaw(body)
		body, err = packed.BodyUncompressedWithLimit(maxBody)
	}
	if err == nil {
		request, err = x.request.API.ParseRequest(body)
	}
	switch {
	case errors.Is(err, fasthttp.ErrBodyTooLarge):
		return nil, errBodyTooLarge
	case err != nil && !errors.Is(err, wire.ErrTooManyParts):
		return nil, x.notUnderstood()
	}
	return request, err
}

// finishAnswer reads the rest of the answer, and lets its events correct the exchange's end and outcome.
func (x *exchange) finishAnswer() {
	a := &x.answer
	if x.packed != nil {
		_ = unpack(a, x.encoding, x.packed) // a cut answer still tells what it has
	}
	a.finish()
	if x.packed != nil && !a.firstToken.IsZero() {
		a.firstToken = x.firstByte
	}
	if !a.closed.IsZero() {
		// Agents hang up on the closing event, and some servers linger after it.
		x.outcome = schema.Finished
		if a.closed.Before(x.end) {
			x.end = a.closed
		}
	}
	if a.firstToken.After(x.end) { // it was in an event that only the body's end completed
		a.firstToken = x.end
	}
	if a.failed || x.status >= fasthttp.StatusMultipleChoices {
		x.outcome = schema.Failed
	}
}

// conversationOf takes a completion's prompt for one user message, with four bytes for a token id.
// It returns nil for a request whose prompt was not read.
func conversationOf(request *wire.Request) *wire.Conversation {
	if request.Conversation != nil || len(request.Text)+len(request.IDs) == 0 {
		return request.Conversation
	}
	text := request.Text
	for _, id := range request.IDs {
		text = binary.LittleEndian.AppendUint32(text, id)
	}
	return &wire.Conversation{Messages: []wire.Message{{Role: wire.RoleUser, Text: text}}}
}
