package record

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/turnload/turnload/internal/cluster/proxy"
	"github.com/turnload/turnload/internal/load/recording"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/units"
	"github.com/turnload/turnload/internal/wire"
)

// maxBody is the largest request that is recorded, once unpacked. It holds several million tokens.
const maxBody = 64 << 20

// An exchange is a request and its answer, from the request's arrival until its
// row is written. All that costs time waits for the answer's end, so that it delays no token.
type exchange struct {
	recorder *Recorder
	request  proxy.Observed

	status   int
	outcome  folder.Outcome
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

func (x *exchange) End(outcome folder.Outcome) {
	x.outcome, x.end = outcome, time.Now()
	// A body that will not be read, or the spare room in a huge buffer, must not fill the backlog.
	if body := x.request.Body; len(body) > maxBody {
		x.request.Body = nil
	} else if cap(body) > maxBody {
		x.request.Body = bytes.Clone(body)
	}
	x.recorder.enqueue(x)
}

// size returns about how much memory the exchange holds.
func (x *exchange) size() int64 {
	const fixed = 4 << 10
	return int64(fixed + cap(x.request.Body) + cap(x.packed) + cap(x.answer.whole) + x.answer.replyBytes)
}

// row reports false if neither the request nor its usage can be read. It does not say why, since that might quote it.
func (x *exchange) row(encoder *recording.Encoder) (row recording.Row, ok bool) {
	// The recorder stands in production traffic, which a fault in a parser must not stop.
	defer func() {
		if recover() != nil {
			encoder.Forget()
		}
	}()
	request, err := x.parseRequest()
	x.finishAnswer()
	if err != nil && x.answer.usage.Prompt == wire.Unreported {
		return row, false
	}
	request = cmp.Or(request, new(wire.Request))
	session := x.request.Session.OrUser(request.UserID)
	row = encoder.Encode(recording.Exchange{
		Session: session.ID, ParentSession: session.Parent, Model: request.Model,
		Conversation: conversationOf(request), Reply: x.answer.reply.Message(), Usage: x.answer.usage,
	})
	row.Start, row.ServiceS = units.Unix(x.start), x.sinceStart(x.end)
	if !x.answer.firstToken.IsZero() {
		row.TTFTS = new(x.sinceStart(x.answer.firstToken))
	}
	row.API, row.Status, row.Outcome = x.request.API.Name(), x.status, string(x.outcome)
	return row, true
}

func (x *exchange) sinceStart(t time.Time) float64 {
	return float64(t.Sub(x.start).Microseconds()) / 1e6
}

func (x *exchange) parseRequest() (*wire.Request, error) {
	body := x.request.Body
	if isCompressed(x.request.Encoding) {
		var packed fasthttp.Request
		packed.Header.SetContentEncoding(x.request.Encoding)
		packed.SetBodyRaw(body)
		var err error
		body, err = packed.BodyUncompressedWithLimit(maxBody)
		if err != nil {
			return nil, err
		}
	}
	return x.request.API.ParseRequest(body)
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
		x.outcome = folder.Finished
		if a.closed.Before(x.end) {
			x.end = a.closed
		}
	}
	if a.firstToken.After(x.end) { // it was in an event that only the body's end completed
		a.firstToken = x.end
	}
	if a.failed || x.status >= fasthttp.StatusMultipleChoices {
		x.outcome = folder.Failed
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
