package transport

import (
	"context"
	"errors"
	"io"
	"strings"
	"syscall"
	"testing"
	"time"
)

var answers = []struct {
	name, wire, body string
	err              error
}{
	{"sized", okAnswer, "ok", nil},
	{"empty", "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n", "", nil},
	{"no content", "HTTP/1.1 204 No Content\r\n\r\n", "", nil},
	{"chunked", chunkedHeader + "1\r\no\r\n1;x=y\r\nk\r\n0\r\n\r\n", "ok", nil},
	{"trailer", chunkedHeader + "2\r\nok\r\n0\r\nX-A: b\r\n\r\n", "ok", nil},
	{"ended by closing", "HTTP/1.1 200 OK\r\n\r\nok", "ok", nil},
	{"HTTP/1.0", "HTTP/1.0 200 OK\r\n\r\nok", "ok", nil},
	{"after interim answers", "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Early Hints\r\nLink: x\r\n\r\n" + okAnswer, "ok", nil},
	{"large header", "HTTP/1.1 200 OK\r\nX-A: " + strings.Repeat("a", 20_000) + "\r\nContent-Length: 2\r\n\r\nok", "ok", nil},
	{"endless header", "HTTP/1.1 200 OK\r\nX-A: " + strings.Repeat("a", 4*maxHeaderSize), "", ErrHeaderTooLong},
	{"nothing", "", "", errNoAnswer},
	{"another protocol", "SSH-2.0-server\r\n\r\n", "", ErrNotHTTP},
	{"bad chunk size", chunkedHeader + "zz\r\n", "", ErrNotHTTP},
	{"chunk longer than its size", chunkedHeader + "2\r\nokay\r\n0\r\n\r\n", "ok", ErrNotHTTP},
	{"cut in the header", "HTTP/1.1 200 OK\r\nContent-", "", io.ErrUnexpectedEOF},
	{"cut short of its length", "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nok", "ok", io.ErrUnexpectedEOF},
	{"cut between chunks", chunkedHeader + "2\r\nok\r\n", "ok", io.ErrUnexpectedEOF},
	{"cut in a chunk", chunkedHeader + "9\r\nok", "ok", io.ErrUnexpectedEOF},
	{"cut before a chunk's end", chunkedHeader + "2\r\nok", "ok", io.ErrUnexpectedEOF},
	{"cut in a size", chunkedHeader + "2\r\nok\r\n1", "ok", io.ErrUnexpectedEOF},
}

func TestAnswers(t *testing.T) {
	for _, c := range answers {
		pool := scripted(t, func(p peer) {
			p.receive()
			p.send(c.wire)
		})
		if body, _, err := exchangeAll(t.Context(), pool, post()); body != c.body || !errors.Is(err, c.err) {
			t.Errorf("%s: got %q, %v; want %q, %v", c.name, body, err, c.body, c.err)
		}
	}
}

// FuzzAnswer checks that any answer ends, in its own bytes or a known error.
func FuzzAnswer(f *testing.F) {
	for _, c := range answers {
		f.Add(c.wire[:min(len(c.wire), 200)])
	}
	wires := make(chan string, 1)
	pool := scripted(f, func(p peer) {
		p.receive()
		p.send(<-wires)
	})
	f.Fuzz(func(t *testing.T, wire string) {
		wires <- wire
		body, _, err := exchangeAll(t.Context(), pool, &Request{Close: true})
		known := err == nil || errors.Is(err, errNoAnswer) || errors.Is(err, ErrNotHTTP) || errors.Is(err, io.ErrUnexpectedEOF)
		if !known || len(body) > len(wire) {
			t.Errorf("got %q, %v", body, err)
		}
	})
}

// open returns a response whose server has sent wire and waits for the client to leave.
func open(ctx context.Context, t *testing.T, wire string) (*Response, peer) {
	peers := make(chan peer, 1)
	response, _, err := scripted(t, func(p peer) {
		p.receive()
		p.send(wire)
		peers <- p
		p.receive()
	}).Do(ctx, post())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(response.Close)
	return response, <-peers
}

func TestWhatHasArrivedIsNeverWithheld(t *testing.T) {
	for name, wire := range map[string]string{
		"chunk":                     chunkedHeader + "5\r\nevent\r\n",
		"chunk without its CRLF":    chunkedHeader + "5\r\nevent",
		"part of a chunk":           chunkedHeader + "9\r\nevent",
		"chunk and the next's size": chunkedHeader + "5\r\nevent\r\n5\r\n",
		"sized":                     "HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\nevent",
		"ended by closing":          "HTTP/1.1 200 OK\r\n\r\nevent",
	} {
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
		defer cancel()
		response, _ := open(ctx, t, wire)
		buffer := make([]byte, 100)
		if n, err := response.Read(buffer); string(buffer[:n]) != "event" || err != nil {
			t.Errorf("%s: read %q, %v", name, buffer[:n], err)
		}
	}
}

func TestEventsThatArriveTogetherCarryOneTime(t *testing.T) {
	response, server := open(t.Context(), t, chunkedHeader+"1\r\na\r\n1\r\nb\r\n")
	next := func() time.Time {
		if _, err := io.ReadFull(response, make([]byte, 1)); err != nil {
			t.Fatal(err)
		}
		return response.ReadAt()
	}
	a, b := next(), next()
	sent := time.Now().Add(-clockStep)
	server.send("1\r\nc\r\n")
	if c := next(); !a.Equal(b) || !c.After(b) || c.Before(sent) {
		t.Errorf("read at %v, %v and %v; the last was sent at %v", a, b, c, sent)
	}
}

func TestResetIsNamed(t *testing.T) {
	response, server := open(t.Context(), t, chunkedHeader)
	if err := errors.Join(server.SetLinger(0), server.Close()); err != nil {
		t.Fatal(err)
	}
	if _, err := io.ReadAll(response); !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("got %v", err)
	}
}

func TestCancellingGivesItsCauseAndClosesTheConnection(t *testing.T) {
	cause := errors.New("time is up")
	for name, wire := range map[string]string{
		"before the header": "", "between chunks": chunkedHeader + "2\r\nok\r\n", "in a size": chunkedHeader + "1",
		"ended by closing": "HTTP/1.1 200 OK\r\n\r\n",
	} {
		ctx, cancel := context.WithCancelCause(t.Context())
		left := make(chan struct{})
		pool := scripted(t, func(p peer) {
			p.receive()
			p.send(wire)
			time.AfterFunc(10*time.Millisecond, func() { cancel(cause) })
			p.receive()
			close(left)
		})
		if _, _, err := exchangeAll(ctx, pool, post()); !errors.Is(err, cause) {
			t.Errorf("%s: got %v", name, err)
		}
		<-left
	}
}
