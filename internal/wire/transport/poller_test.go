package transport

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/turnload/turnload/internal/testing/testenv"
)

// A way is how a stream is read: by a Poller or by its own goroutine, with TLS or without.
type way struct {
	poller *Poller
	tls    *tls.Config
}

func everyWay(t *testing.T, test func(*testing.T, way)) {
	poller := new(Poller)
	defer poller.Close()
	for name, w := range map[string]way{"poller": {poller, nil}, "goroutine": {}, "TLS poller": {poller, serverTLS()}, "TLS goroutine": {nil, serverTLS()}} {
		t.Run(name, func(t *testing.T) { test(t, w) })
	}
}

func serverTLS() *tls.Config {
	server := httptest.NewTLSServer(nil) // for its certificate
	defer server.Close()
	// Asking for a certificate makes Go send its session tickets after the handshake, as OpenSSL does.
	return &tls.Config{Certificates: server.TLS.Certificates, ClientAuth: tls.RequestClientCert}
}

type consumerFunc func(piece []byte, at time.Time) error

func (f consumerFunc) Consume(piece []byte, at time.Time) error { return f(piece, at) }

func (consumerFunc) Urgent() bool { return false }

// A collector is urgent until its first bytes, as a client is.
type collector struct{ body []byte }

func (c *collector) Consume(piece []byte, _ time.Time) error {
	c.body = append(c.body, piece...)
	return nil
}

func (c *collector) Urgent() bool { return len(c.body) == 0 }

func streamAll(ctx context.Context, pool *Pool, poller *Poller) (string, error) {
	response, _, err := pool.Do(ctx, post())
	if err != nil {
		return "", err
	}
	defer response.Close()
	var c collector
	err = response.Stream(poller, &c)
	return string(c.body), err
}

// sendLate sends the header, and the body only when the client has had time to wait for it.
func (p peer) sendLate(answer string) {
	header, body, whole := strings.Cut(answer, "\r\n\r\n")
	p.send(header)
	if whole {
		p.send("\r\n\r\n")
		time.Sleep(2 * time.Millisecond)
		p.send(body)
	}
}

func TestAnswersStreamAsTheyRead(t *testing.T) {
	everyWay(t, func(t *testing.T, w way) {
		for _, c := range answers {
			pool := scriptedWith(t, w.tls, func(p peer) {
				p.receive()
				p.sendLate(c.wire)
			})
			if body, err := streamAll(t.Context(), pool, w.poller); body != c.body || !errors.Is(err, c.err) {
				t.Errorf("%s: got %q, %v; want %q, %v", c.name, body, err, c.body, c.err)
			}
		}
	})
}

func TestFramingDoesNotDependOnThePieces(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var raw, want, got []byte
		for _, chunk := range rapid.SliceOf(rapid.SliceOfN(rapid.SampledFrom([]byte("0a\r\n")), 1, 40)).Draw(t, "chunks") {
			raw, want = fmt.Appendf(raw, "%x\r\n%s\r\n", len(chunk), chunk), append(want, chunk...)
		}
		f := newFraming(-1)
		for piece := range slices.Chunk(append(raw, "0\r\n\r\n"...), rapid.IntRange(1, 60).Draw(t, "size")) {
			n, err := f.strip(piece)
			if err != nil {
				t.Fatal(err)
			}
			got = append(got, piece[:n]...)
		}
		if !bytes.Equal(got, want) || f.state != complete {
			t.Fatalf("got %q in the state %d, want %q", got, f.state, want)
		}
	})
}

func TestAStreamedConnectionIsUsedAgain(t *testing.T) {
	everyWay(t, func(t *testing.T, w way) {
		large := strings.Repeat("x", 3<<20)
		pool := scriptedWith(t, w.tls, func(p peer) {
			for p.receive() != nil {
				p.sendLate(fmt.Sprintf("%s%x\r\n%s%d\r\n0\r\n\r\n", chunkedHeader, len(large)+1, large, p.number))
			}
		})
		for range 3 {
			if body, err := streamAll(t.Context(), pool, w.poller); body != large+"1" || err != nil {
				t.Fatalf("got %d bytes that end in %q, %v", len(body), body[max(0, len(body)-1):], err)
			}
			awaitIdle(t, pool)
		}
	})
}

func TestAStreamCanBeLeftTakenUpAndCancelled(t *testing.T) {
	everyWay(t, func(t *testing.T, w way) {
		next, left := make(chan string, 1), make(chan struct{})
		pool := scriptedWith(t, w.tls, func(p peer) {
			p.receive()
			p.send(chunkedHeader)
			for text := range next {
				p.send("1\r\n" + text + "\r\n")
			}
			p.receive()
			close(left)
		})
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		response, _, err := pool.Do(ctx, post())
		if err != nil {
			t.Fatal(err)
		}
		next <- "a"
		if err := response.Stream(w.poller, consumerFunc(func(piece []byte, _ time.Time) error { return errors.New(string(piece)) })); fmt.Sprint(err) != "a" {
			t.Errorf("the consumer's error came back as %v", err)
		}
		next <- "b"
		buffer := make([]byte, 10)
		if n, err := response.Read(buffer); string(buffer[:n]) != "b" || err != nil {
			t.Errorf("read %q, %v", buffer[:n], err)
		}
		next <- "c"
		close(next)
		if err := response.Stream(w.poller, consumerFunc(func([]byte, time.Time) error { cancel(); return nil })); !errors.Is(err, context.Canceled) {
			t.Errorf("a cancelled stream ended in %v", err)
		}
		response.Close()
		<-left
	})
}

// So many streams make the loop busy.
func TestManyStreamsEachGetTheirOwnBytes(t *testing.T) {
	everyWay(t, func(t *testing.T, w way) {
		const count, chunks = 100, 20
		var arrived, streams sync.WaitGroup
		arrived.Add(count)
		pool := scriptedWith(t, w.tls, func(p peer) {
			p.receive()
			p.send(chunkedHeader)
			arrived.Done()
			arrived.Wait()
			for range chunks {
				time.Sleep(2 * time.Millisecond)
				p.send(fmt.Sprintf("3\r\n%03d\r\n", p.number))
			}
			p.send("0\r\n\r\n")
		})
		for range count {
			streams.Go(func() {
				if body, err := streamAll(t.Context(), pool, w.poller); err != nil || body != strings.Repeat(body[:3], chunks) {
					t.Errorf("got %q, %v", body, err)
				}
			})
		}
		streams.Wait()
	})
}

func TestABusyPoolHasConnectionsReady(t *testing.T) {
	pool := scripted(t, func(p peer) {
		p.receive()
		p.send(chunkedHeader)
		p.receive()
	})
	pool.Connect(t.Context(), minInFlight)
	for i := range 3 * minInFlight {
		awaitIdle(t, pool)
		request := post()
		request.KeepSpares = true
		response, _, err := pool.Do(t.Context(), request)
		if err != nil || !response.Connected.IsZero() {
			t.Fatalf("request %d had to connect, or failed: %v", i, err)
		}
		defer response.Close()
	}
}

func TestASessionTicketDoesNotSpoilASpare(t *testing.T) {
	pool := scriptedWith(t, serverTLS(), numbered)
	testenv.Eventually(t, "a spare", func() bool { return pool.addIdle(t.Context()) })
	spare := awaitIdle(t, pool)
	testenv.Eventually(t, "a ticket", func() bool {
		pending, _ := Peek(spare.socket)
		return pending
	})
	response, _, err := pool.Do(t.Context(), post())
	if err != nil || response.conn != spare {
		t.Fatalf("the spare was not used: %v", err)
	}
	response.Close()
}

func TestAStreamThatIsCutOffEndsThenAndNotAtItsLastByte(t *testing.T) {
	everyWay(t, func(t *testing.T, w way) {
		pool := scriptedWith(t, w.tls, func(p peer) {
			p.receive()
			p.sendLate(chunkedHeader + "1\r\na\r\n")
			p.receive()
		})
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		response, _, err := pool.Do(ctx, post())
		if err != nil {
			t.Fatal(err)
		}
		defer response.Close()
		const silence = 10 * time.Millisecond
		var last time.Time
		err = response.Stream(w.poller, consumerFunc(func(_ []byte, at time.Time) error {
			last = at
			time.AfterFunc(silence, cancel)
			return nil
		}))
		if waited := response.ReadAt().Sub(last); !errors.Is(err, context.Canceled) || waited < silence {
			t.Errorf("it ended %v after its last byte, in %v", waited, err)
		}
	})
}

// TLS and the reader of a long header both take more from the socket than they were asked for.
func TestWhatWasReadAheadIsNotLeftWaiting(t *testing.T) {
	everyWay(t, func(t *testing.T, w way) {
		sizes := make(chan int, 1)
		body := strings.Repeat("x", 3000)
		pool := scriptedWith(t, w.tls, func(p peer) {
			for p.receive() != nil {
				p.send("HTTP/1.1 200 OK\r\nContent-Length: 3002\r\nX-A: " + strings.Repeat("a", <-sizes) + "\r\n\r\n" + body)
				p.send("o")
				p.send("k")
			}
		})
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		for size := 1; size < 9000; size += 211 {
			sizes <- size
			if got, err := streamAll(ctx, pool, w.poller); got != body+"ok" || err != nil {
				t.Fatalf("after a header of %d: got %d bytes, %v", size, len(got), err)
			}
		}
	})
}

func TestAStepOfTheWallClockShowsInNoTime(t *testing.T) {
	origin := time.Now()
	at := func(ms int, step time.Duration) moment {
		since := time.Duration(ms) * time.Millisecond
		return moment{origin.Add(since), int64(24*time.Hour + since + step)}
	}
	for _, step := range []time.Duration{time.Hour, -time.Hour, 3 * time.Millisecond} {
		var a arrival
		var got []int64
		a.reset(at(0, 0))
		for _, read := range [][2]moment{
			{at(10, 0), at(14, 0)},
			{at(20, 0), at(24, step)}, // the step falls between arrival and read
			{at(30, step), at(34, step)},
		} {
			a.record(read[0].wall, read[1])
			got = append(got, a.at.Sub(origin).Milliseconds())
		}
		if !slices.Equal(got, []int64{10, 24, 30}) {
			t.Errorf("with a step of %v the times are %v", step, got)
		}
	}
}
