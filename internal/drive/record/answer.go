package record

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/turnload/turnload/internal/ingest/recording"
	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/internal/wire/sse"
)

const (
	// maxAnswer bounds an event, an unstreamed or compressed answer, and a reply's
	// text. Past it, a row has only what came before.
	maxAnswer = 16 << 20
	// maxDecompressed bounds the time that a compressed stream takes. It holds some 250,000 events.
	maxDecompressed = 64 << 20
	// maxID leaves room for gateways that wrap the server's id of a reply.
	maxID = 4 << 10
)

var errTooLarge = errors.New("too large to be recorded")

// An answerReader takes the reply and the usage from an answer's body. It reads
// a stream as it comes, since its events are some fifty times the size of their text.
type answerReader struct {
	api     wire.API
	decoder *wire.Decoder

	started, streamed bool
	whole             []byte
	splitter          sse.Splitter
	event             wire.Event

	reply              wire.ReplyBuilder
	replyBytes         int
	decompressed       int
	usage              wire.Usage
	id                 string
	failed             bool
	firstToken, closed time.Time
}

func newAnswerReader(api wire.API, decoder *wire.Decoder) answerReader {
	return answerReader{api: api, decoder: decoder, usage: wire.NoUsage(), splitter: sse.Splitter{Limit: maxAnswer, Shorten: wire.DropPromptIDs}}
}

// read takes the next piece of the body, which it may overwrite.
func (a *answerReader) read(piece []byte) error {
	if !a.started {
		// The Content-Type does not tell: some routers label their streams as JSON.
		piece = bytes.TrimLeft(piece, " \t\r\n")
		a.started = len(piece) > 0
		a.streamed = a.started && piece[0] != '{'
	}
	if len(a.whole)+len(piece) > maxAnswer {
		return errTooLarge
	}
	if !a.streamed {
		a.whole = append(a.whole, piece...)
		return nil
	}
	for len(piece) > 0 {
		data, rest, err := a.splitter.Next(piece)
		if err != nil {
			return err
		}
		a.decode(data)
		piece = rest
	}
	return nil
}

// finish reads what the end of the body completes.
func (a *answerReader) finish() {
	if a.streamed {
		a.decode(a.splitter.Flush())
	} else {
		a.decode(a.whole)
	}
}

// decode skips what it cannot read.
func (a *answerReader) decode(data []byte) {
	if len(data) > wire.MaxValues {
		data = wire.DropPromptIDs(data)
	}
	if len(data) == 0 || wire.TooManyValues(data) || a.decoder.Decode(a.api, data, &a.event) != nil {
		return
	}
	// A reply that outgrows the limits still ends in its usage.
	if a.replyBytes <= maxAnswer && len(a.reply.Message().Calls) < recording.MaxReplyCalls {
		a.reply.Add(&a.event)
		a.replyBytes += a.event.Size()
		for _, call := range a.event.Calls {
			a.replyBytes += len(call.ID)
		}
	}
	a.usage.Update(a.event.Usage)
	if a.id == "" && len(a.event.ID) <= maxID {
		a.id = string(a.event.ID)
	}
	a.failed = a.failed || a.event.Error != ""
	if a.event.Token && a.streamed && a.firstToken.IsZero() {
		a.firstToken = time.Now()
	}
	if a.event.Done && a.closed.IsZero() {
		a.closed = time.Now()
	}
}

// Write is read for a decompressor. It copies the piece, which read may overwrite.
func (a *answerReader) Write(piece []byte) (int, error) {
	if a.decompressed += len(piece); a.decompressed > maxDecompressed {
		return 0, errTooLarge
	}
	return len(piece), a.read(bytes.Clone(piece))
}

// decompress writes the decompressed data to w. Of data that is cut off, it writes what it can.
func decompress(w io.Writer, encoding string, data []byte) (err error) {
	switch strings.ToLower(encoding) {
	case "gzip", "x-gzip":
		_, err = fasthttp.WriteGunzip(w, data)
	case "deflate":
		_, err = fasthttp.WriteInflate(w, data)
	case "br":
		_, err = fasthttp.WriteUnbrotli(w, data)
	case "zstd":
		_, err = fasthttp.WriteUnzstd(w, data)
	default:
		err = fasthttp.ErrContentEncodingUnsupported
	}
	return err
}

func isCompressed(encoding string) bool {
	return encoding != "" && !strings.EqualFold(encoding, "identity")
}
