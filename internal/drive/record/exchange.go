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

// An exchange is a request and its answer, from the request's arrival until its row is written. Parsing
// and hashing the prompt wait for the answer's end, so that they delay no token.
type exchange struct {
	recorder *Recorder
	request  proxy.Observed
	// released is set once the body is freed. If that came before it was parsed, promptErr says why.
	released  bool
	promptErr error

	status   int
	outcome  schema.Outcome
	answer   answerReader
	tooLarge bool
	// A compressed answer is kept as it came, and decompressed at its end.
	encoding   string
	compressed []byte

	start, firstByte, end time.Time
}

func (e *exchange) Header(status int, encoding string) { e.status, e.encoding = status, encoding }

func (e *exchange) Piece(piece []byte) {
	if e.tooLarge || len(piece) == 0 {
		return
	}
	if !isCompressed(e.encoding) {
		e.tooLarge = e.answer.read(piece) != nil
		return
	}
	if e.compressed == nil {
		e.firstByte = time.Now()
	}
	e.compressed = append(e.compressed, piece...)
	e.tooLarge = len(e.compressed) > maxAnswer
}

func (e *exchange) End(outcome schema.Outcome) {
	e.outcome, e.end = outcome, time.Now()
	e.recorder.enqueue(e)
}

// shrinkBody frees a body that is too large to parse, or a huge buffer's unused
// part, so that neither fills the backlog.
func (e *exchange) shrinkBody() {
	if body := e.request.Body; len(body) > maxBody {
		e.releaseBody(errBodyTooLarge)
	} else if cap(body) > maxBody {
		e.request.Body = bytes.Clone(body)
	}
}

func (e *exchange) releaseBody(promptErr error) {
	if !e.released {
		e.request.Release()
		e.request.Body, e.released, e.promptErr = nil, true, promptErr
	}
}

func (e *exchange) bodySize() int64 { return int64(min(cap(e.request.Body), maxBody)) }

// size returns about how much memory the exchange holds.
func (e *exchange) size() int64 {
	const fixed = 4 << 10
	return e.bodySize() + int64(fixed+cap(e.compressed)+cap(e.answer.whole)+e.answer.replyBytes)
}

// row returns the exchange's row. If the prompt could not be read, it also returns why, and
// the row has only the usage, or is nil if there is no usage either.
func (e *exchange) row(encoder *recording.Encoder) (row *recording.Row, promptErr error) {
	// The recorder stands in production traffic, which a fault in a parser must not stop.
	defer func() {
		if recover() != nil {
			row, promptErr = nil, e.notUnderstood()
		}
	}()
	request, promptErr := e.parseRequest()
	e.finishAnswer()
	if promptErr != nil && e.answer.usage.Prompt == wire.Unreported {
		return nil, promptErr
	}
	request = cmp.Or(request, new(wire.Request))
	session := e.request.Session.OrUser(request.UserID)
	recorded := recording.Exchange{
		Session: session.ID, ParentSession: session.Parent, Model: cmp.Or(request.Model, e.request.Model),
		Conversation: conversationOf(request), Reply: e.answer.reply.Message(), Usage: e.answer.usage,
	}
	if e.request.API == (openai.Responses{}) {
		recorded.Stored = request.Stored
		if !request.Stored.NoStore {
			recorded.Response = e.answer.id
		}
	}
	row = new(encoder.EncodeWhole(recorded))
	row.Start, row.ServiceS = units.Unix(e.start), e.sinceStart(e.end)
	if !e.answer.firstToken.IsZero() {
		row.TTFTS = new(e.sinceStart(e.answer.firstToken))
	}
	row.API, row.Status, row.Outcome = e.request.API.Name(), e.status, string(e.outcome)
	return row, promptErr
}

func (e *exchange) notUnderstood() error {
	return fmt.Errorf("the body of a request to %s was not understood", e.request.API.Route())
}

func (e *exchange) sinceStart(t time.Time) float64 {
	return float64(t.Sub(e.start).Microseconds()) / 1e6
}

func (e *exchange) parseRequest() (request *wire.Request, err error) {
	if e.promptErr != nil {
		return nil, e.promptErr
	}
	body := e.request.Body
	if isCompressed(e.request.Encoding) {
		var compressed fasthttp.Request
		compressed.Header.SetContentEncoding(e.request.Encoding)
		compressed.SetBodyRaw(body)
		body, err = compressed.BodyUncompressedWithLimit(maxBody)
	}
	if err == nil {
		request, err = e.request.API.ParseRequest(body)
	}
	switch {
	case errors.Is(err, fasthttp.ErrBodyTooLarge):
		return nil, errBodyTooLarge
	case err != nil && !errors.Is(err, wire.ErrTooManyParts):
		return nil, e.notUnderstood()
	}
	return request, err
}

// finishAnswer reads the rest of the answer, and lets its events correct the exchange's end and outcome.
func (e *exchange) finishAnswer() {
	a := &e.answer
	if e.compressed != nil {
		_ = decompress(a, e.encoding, e.compressed) // a cut answer still tells what it has
	}
	a.finish()
	if e.compressed != nil && !a.firstToken.IsZero() {
		a.firstToken = e.firstByte
	}
	if !a.closed.IsZero() {
		// Agents hang up on the closing event, and some servers linger after it.
		e.outcome = schema.Finished
		if a.closed.Before(e.end) {
			e.end = a.closed
		}
	}
	if a.firstToken.After(e.end) { // it was in an event that only the body's end completed
		a.firstToken = e.end
	}
	if a.failed || e.status >= fasthttp.StatusMultipleChoices {
		e.outcome = schema.Failed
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
