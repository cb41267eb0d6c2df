package serve

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/turnload/turnload/internal/testing/testenv"
)

func start(t *testing.T, server Server) (listener *Listener, stop func()) {
	listener, err := Listen("0")
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	var serving sync.WaitGroup
	serving.Go(func() {
		if err := server.Serve(ctx, listener); err != nil {
			t.Error(err)
		}
	})
	stop = func() {
		cancel()
		serving.Wait()
	}
	t.Cleanup(stop)
	return listener, stop
}

// A client is one connection, on which all of a request is written before anything is read.
type client struct {
	t *testing.T
	net.Conn
	reader *bufio.Reader
}

func connect(t *testing.T, listener *Listener) client {
	c, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { c.Close() })
	return client{t, c, bufio.NewReader(c)}
}

func (c client) send(request string) {
	c.t.Helper()
	if _, err := io.WriteString(c, request); err != nil {
		c.t.Fatal(err)
	}
}

func (c client) ask(request string) *http.Response {
	c.t.Helper()
	c.send(request)
	response, err := http.ReadResponse(c.reader, nil)
	if err != nil {
		c.t.Fatal(err)
	}
	return response
}

const get = "GET / HTTP/1.1\r\nHost: h\r\n\r\n"

func post(size int) string {
	return fmt.Sprintf("POST / HTTP/1.1\r\nHost: h\r\nContent-Length: %d\r\n\r\n%s", size, strings.Repeat("x", size))
}

func streamHello(call *Call) {
	call.Stream("text/plain", func(w io.Writer) error {
		_, err := io.WriteString(w, "hello")
		return errors.Join(err, call.Context().Err())
	})
}

func TestListen(t *testing.T) {
	for _, address := range []string{"0", ":0", "127.0.0.1:0"} {
		listener, err := Listen(address)
		if err != nil {
			t.Fatal(err)
		}
		defer listener.Close()
		if want := fmt.Sprint("127.0.0.1:", listener.Port()); listener.Addr().String() != want || listener.URL() != "http://"+want {
			t.Errorf("%q listens on %s, as %s", address, listener.Addr(), listener.URL())
		}
		if _, err := Listen(listener.Addr().String()); !errors.Is(err, syscall.EADDRINUSE) {
			t.Errorf("a taken port gave %v", err)
		}
	}
	for _, address := range []string{"", "localhost", "127.0.0.1:", ":70000", ":-1", "http://127.0.0.1:80"} {
		if _, err := Listen(address); !errors.Is(err, ErrAddress) {
			t.Errorf("%q gave %v", address, err)
		}
	}
}

func TestConnectionServesOneStreamAfterAnother(t *testing.T) {
	listener, _ := start(t, Server{Handler: streamHello})
	c := connect(t, listener)
	for range 100 {
		if body, err := io.ReadAll(c.ask(post(10)).Body); string(body) != "hello" || err != nil {
			t.Fatalf("got %q, %v", body, err)
		}
	}
}

func TestProducerRunsEvenIfNothingCanBeSent(t *testing.T) {
	result := make(chan error, 1)
	listener, _ := start(t, Server{Handler: func(call *Call) {
		call.Stream("text/plain", func(w io.Writer) error {
			_, err := io.WriteString(w, "hello")
			result <- err
			return nil
		})
	}})
	connect(t, listener).send("HEAD / HTTP/1.1\r\nHost: h\r\n\r\n")
	if err := <-result; err == nil {
		t.Error("the write succeeded")
	}
}

func TestUnreadableRequestsAreAnswered(t *testing.T) {
	listener, _ := start(t, Server{Handler: streamHello, MaxBody: 1000})
	for request, want := range map[string]int{
		post(1000):     200,
		post(1001):     413,
		post(32 << 20): 413, // far more than the sockets hold
		"POST / HTTP/1.1\r\nHost: h\r\nTransfer-Encoding: chunked\r\n\r\nfff\r\n" + strings.Repeat("x", 1001): 413,
		"GET / HTTP/1.1\r\nHost: h\r\nX-A: " + strings.Repeat("a", 1<<20) + "\r\n\r\n":                        431,
		"hello\r\n\r\n": 400,
	} {
		response := connect(t, listener).ask(request)
		if _, err := io.ReadAll(response.Body); response.StatusCode != want || err != nil {
			t.Errorf("%.60q gave %d, %v; want %d", request, response.StatusCode, err, want)
		}
	}
}

func TestOpenConnectionsKeepNoBodies(t *testing.T) {
	listener, _ := start(t, Server{Handler: func(call *Call) {
		call.Stream("text/plain", func(io.Writer) error {
			<-call.Context().Done()
			return nil
		})
	}})
	for range 40 {
		connect(t, listener).ask(post(1 << 20))
	}
	runtime.GC()
	runtime.GC() // the second empties the pools
	var memory runtime.MemStats
	if runtime.ReadMemStats(&memory); memory.HeapAlloc > 20<<20 {
		t.Errorf("%d MiB are held", memory.HeapAlloc>>20)
	}
}

func TestStoppingCutsWhatOutlastsTheGrace(t *testing.T) {
	ended := false
	listener, stop := start(t, Server{Grace: 10 * time.Millisecond, Handler: func(call *Call) {
		call.Stream("text/plain", func(w io.Writer) (err error) {
			for err == nil { // to a client that does not read
				_, err = w.Write(make([]byte, 64<<10))
			}
			ended = true
			return err
		})
	}})
	connect(t, listener) // and never asks
	response := connect(t, listener).ask(get)
	stop()
	if _, err := io.Copy(io.Discard, response.Body); err == nil || !ended || testenv.Answers(listener.URL()) {
		t.Errorf("the stream ended in %v; its producer is done: %v", err, ended)
	}
}

func TestStoppingTakesALastRequestOnAConnectionInUse(t *testing.T) {
	finish := make(chan struct{})
	listener, stop := start(t, Server{Grace: time.Minute, Handler: func(call *Call) {
		call.Stream("text/plain", func(io.Writer) error {
			<-finish
			return nil
		})
	}})
	c := connect(t, listener)
	first := c.ask(get)
	c.send(get) // it is on its way when the server stops
	go stop()
	testenv.Eventually(t, "a closed port", func() bool { return listener.SetDeadline(time.Time{}) != nil })
	close(finish)
	if _, err := io.Copy(io.Discard, first.Body); err != nil || first.Close {
		t.Fatalf("the first answer ended in %v, and closes: %v", err, first.Close)
	}
	if last, err := http.ReadResponse(c.reader, nil); err != nil || !last.Close {
		t.Errorf("the last answer is %+v, %v", last, err)
	}
}
