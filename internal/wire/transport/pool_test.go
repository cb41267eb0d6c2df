package transport

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/internal/wire"
)

const (
	chunkedHeader = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
	okAnswer      = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
)

// A peer is the server's end of a connection; the first has the number 1.
type peer struct {
	*net.TCPConn
	reader *bufio.Reader
	writer io.Writer
	number int
}

// receive reads one request, and returns nil if none comes.
func (p peer) receive() *http.Request {
	request, err := http.ReadRequest(p.reader)
	if err == nil {
		_, _ = io.Copy(io.Discard, request.Body) // a short body shows in the next read
	}
	return request
}

func (p peer) send(text string) { fmt.Fprint(p.writer, text) }

// scripted returns a pool whose server runs script on each connection, and then closes it.
func scripted(t testing.TB, script func(peer)) *Pool { return scriptedWith(t, nil, script) }

// scriptedWith is scripted for a server that, given a config, speaks TLS.
func scriptedWith(t testing.TB, config *tls.Config, script func(peer)) *Pool {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	go func() {
		for number := 1; ; number++ {
			c, err := listener.AcceptTCP()
			if err != nil {
				return
			}
			go func() {
				var stream net.Conn = c
				if config != nil {
					stream = tls.Server(c, config)
				}
				defer stream.Close()
				script(peer{c, bufio.NewReader(stream), stream, number})
			}()
		}
	}()
	pool := NewPool(Endpoint{Host: listener.Addr().String(), TLS: config != nil}, &tls.Config{InsecureSkipVerify: true})
	t.Cleanup(func() {
		pool.Close()
		listener.Close()
	})
	return pool
}

func post() *Request { return &Request{Route: "/v1/completions", Body: Bytes("{}")} }

// exchangeAll sends a request and reads all of the answer.
func exchangeAll(ctx context.Context, pool *Pool, request *Request) (body string, reconnects int, err error) {
	response, reconnects, err := pool.Do(ctx, request)
	if err != nil {
		return "", reconnects, err
	}
	defer response.Close()
	text, err := io.ReadAll(response)
	return string(text), reconnects, err
}

func mustGet(t *testing.T, pool *Pool, want string, wantReconnects int) {
	t.Helper()
	if body, reconnects, err := exchangeAll(t.Context(), pool, post()); body != want || reconnects != wantReconnects || err != nil {
		t.Fatalf("got %q, %d reconnects, %v; want %q, %d", body, reconnects, err, want, wantReconnects)
	}
}

func awaitIdle(t *testing.T, pool *Pool) *conn {
	var idle *conn
	testenv.Eventually(t, "an idle connection", func() bool {
		pool.mu.Lock()
		defer pool.mu.Unlock()
		if len(pool.idle) > 0 {
			idle = pool.idle[0]
		}
		return idle != nil
	})
	return idle
}

// numbered answers every request with the number of its connection.
func numbered(p peer) {
	for p.receive() != nil {
		p.send(fmt.Sprintf("%s1\r\n%d\r\n0\r\n\r\n", chunkedHeader, p.number))
	}
}

func TestRequestOnTheWire(t *testing.T) {
	requests := make(chan *http.Request, 1)
	address := scripted(t, func(p peer) {
		requests <- p.receive()
		p.send(okAnswer)
	}).Endpoint().Host
	pool := NewPool(Endpoint{Host: address, Path: "/a%2Fb", Query: "key=1", User: url.UserPassword("u", "p")}, nil)
	request := post()
	request.Close = true
	request.Headers = []wire.Header{{Name: "X-A", Value: "first"}, {Name: "x-a", Value: "second"}, {Name: "X-B", Value: "one\r\nX-C: two"}}
	if _, _, err := exchangeAll(t.Context(), pool, request); err != nil {
		t.Fatal(err)
	}
	r := <-requests
	got := fmt.Sprint(r.Method, " ", r.RequestURI, " ", r.ContentLength, " ", r.Close, " ",
		r.Header["X-A"], r.Header["X-C"], r.Header["Authorization"], r.Header["Content-Type"], r.Header["Accept-Encoding"])
	if want := "POST /a%2Fb/v1/completions?key=1 2 true [second] [] [Basic dTpw] [application/json] []"; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestConnectionIsReusedEvenIfClosedBeforeItsEnd(t *testing.T) {
	closed := make(chan struct{})
	pool := scripted(t, func(p peer) {
		p.receive()
		p.send(chunkedHeader + "6\r\n[DONE]\r\n")
		<-closed
		p.send("0\r\n\r\n")
		numbered(p)
	})
	response, _, err := pool.Do(t.Context(), post())
	if err != nil {
		t.Fatal(err)
	}
	if _, err := io.ReadFull(response, make([]byte, 6)); err != nil {
		t.Fatal(err)
	}
	response.Close()
	close(closed)
	awaitIdle(t, pool)
	mustGet(t, pool, "1", 0)
	mustGet(t, pool, "1", 0)
}

func TestUnfitIdleConnectionIsNotUsed(t *testing.T) {
	for name, spoil := range map[string]func(server peer, client *conn){
		"closed":  func(server peer, _ *conn) { _ = server.CloseWrite() },
		"talking": func(server peer, _ *conn) { server.send("HTTP/1.1 408 Request Timeout\r\n\r\n") },
		"old":     func(_ peer, client *conn) { client.idleSince = time.Now().Add(-idleLimit - time.Second) },
	} {
		t.Run(name, func(t *testing.T) {
			peers := make(chan peer, 2)
			pool := scripted(t, func(p peer) {
				peers <- p
				numbered(p)
			})
			mustGet(t, pool, "1", 0)
			idle := awaitIdle(t, pool)
			spoil(<-peers, idle)
			testenv.Eventually(t, "the news to arrive", func() bool {
				pending, closed := Peek(idle.socket)
				return pending || closed || name == "old"
			})
			mustGet(t, pool, "2", 0)
		})
	}
}

func TestOnlyAnUnansweredReusedConnectionIsTriedAgain(t *testing.T) {
	for _, c := range []struct {
		name           string
		answers        []string // to each request in turn; all but okAnswer close the connection
		wantReconnects int
		wantErr        error
	}{
		{"new connection", []string{""}, 0, errNoAnswer},
		{"reused", []string{okAnswer, "", okAnswer}, 1, nil},
		{"reused, and only once", []string{okAnswer, "", ""}, 1, errNoAnswer},
		{"reused, but partly answered", []string{okAnswer, "HTTP/1."}, 0, io.ErrUnexpectedEOF},
	} {
		t.Run(c.name, func(t *testing.T) {
			var seen atomic.Int32
			pool := scripted(t, func(p peer) {
				for answer := okAnswer; answer == okAnswer && p.receive() != nil; p.send(answer) {
					answer = c.answers[seen.Add(1)-1]
				}
			})
			if c.answers[0] == okAnswer {
				mustGet(t, pool, "ok", 0)
			}
			_, reconnects, err := exchangeAll(t.Context(), pool, post())
			if reconnects != c.wantReconnects || !errors.Is(err, c.wantErr) || int(seen.Load()) != len(c.answers) {
				t.Errorf("%d reconnects, %d requests, %v; want %d, %d, %v", reconnects, seen.Load(), err, c.wantReconnects, len(c.answers), c.wantErr)
			}
		})
	}
}

func TestRefusalInMidUploadIsRead(t *testing.T) {
	pool := scripted(t, func(p peer) {
		_, _ = http.ReadRequest(p.reader) // the header alone
		p.send("HTTP/1.1 413 Too Large\r\nContent-Length: 3\r\n\r\nbig")
	})
	status, body, err := pool.Fetch(t.Context(), &Request{Body: make(Bytes, 16<<20)}, 100)
	if status != 413 || string(body) != "big" || err != nil {
		t.Errorf("got %d %q, %v", status, body, err)
	}
}

func TestLargeBodyArrivesWholeBeforeSentIsCalled(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		_, _ = w.Write(body) // the client checks it
	}))
	defer server.Close()
	var want strings.Builder
	for i := range 1 << 20 {
		fmt.Fprint(&want, i, ",")
	}
	body := Bytes(want.String())
	request := &Request{Body: body, OnSent: func() { clear(body) }, Close: true}
	got, _, err := exchangeAll(t.Context(), NewPool(Endpoint{Host: server.Listener.Addr().String()}, nil), request)
	if got != want.String() || err != nil {
		t.Errorf("got %d bytes that differ from the %d sent, %v", len(got), want.Len(), err)
	}
}

func TestConnectionsAreNotCapped(t *testing.T) {
	const requests = 600 // fasthttp's own client stops at 512
	var arrived, clients sync.WaitGroup
	arrived.Add(requests)
	pool := scripted(t, func(p peer) {
		p.receive()
		arrived.Done()
		arrived.Wait()
		p.send(okAnswer)
	})
	for range requests {
		clients.Go(func() {
			if _, _, err := exchangeAll(t.Context(), pool, post()); err != nil {
				t.Error(err)
				arrived.Done()
			}
		})
	}
	clients.Wait()
}

func TestFailuresToConnect(t *testing.T) {
	silent := scripted(t, func(p peer) { _, _ = io.Copy(io.Discard, p) }).Endpoint().Host
	plain := scripted(t, func(p peer) { p.send(okAnswer) }).Endpoint().Host
	for name, endpoint := range map[string]Endpoint{
		"refused":           {Host: "127.0.0.1:" + testenv.FreePort(t)},
		"stalled handshake": {Host: silent, TLS: true},
		"no TLS there":      {Host: plain, TLS: true},
	} {
		_, _, err := NewPool(endpoint, nil).Do(t.Context(), &Request{ConnectTimeout: 100 * time.Millisecond})
		if _, ok := errors.AsType[*DialError](err); !ok || IsClientLimit(err) {
			t.Errorf("%s: got %v, want a DialError that blames the server", name, err)
		}
	}
}

func TestRunningOutOfPortsIsBlamedOnTheClient(t *testing.T) {
	to := &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}
	to.Port, _ = strconv.Atoi(testenv.FreePort(t))
	if err := explainAddress(&net.OpError{Op: "dial", Addr: to, Err: syscall.EADDRNOTAVAIL}); !IsClientLimit(err) {
		t.Error(err)
	}
}

func TestTLS(t *testing.T) {
	proceed := make(chan struct{}, 1)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.RemoteAddr)
		w.(http.Flusher).Flush()
		<-proceed
	}))
	server.EnableHTTP2, server.Config.ErrorLog = true, log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	endpoint := Endpoint{Host: server.Listener.Addr().String(), TLS: true}

	_, _, err := NewPool(endpoint, nil).Do(t.Context(), post())
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); !ok {
		t.Errorf("an unknown authority gave %v", err)
	}

	roots := x509.NewCertPool()
	roots.AddCert(server.Certificate())
	pool := NewPool(endpoint, &tls.Config{RootCAs: roots})
	defer pool.Close()
	response, _, err := pool.Do(t.Context(), post())
	if err != nil {
		t.Fatal(err)
	}
	client := make([]byte, 100)
	n, err := response.Read(client) // before the server goes on
	if err != nil {
		t.Fatal(err)
	}
	close(proceed)
	if _, err := io.ReadAll(response); err != nil {
		t.Fatal(err)
	}
	response.Close()
	awaitIdle(t, pool)
	mustGet(t, pool, string(client[:n]), 0)
}

func TestIPv6(t *testing.T) {
	listener, err := net.Listen("tcp", "[::1]:0")
	if err != nil {
		t.Skip("needs IPv6 on loopback")
	}
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.RedirectHandler("/", http.StatusFound)}}
	server.Start()
	defer server.Close()
	endpoint, _ := ParseURL(server.URL)
	if status, _, err := NewPool(endpoint, nil).Fetch(t.Context(), &Request{Close: true}, 100); status != http.StatusFound || err != nil {
		t.Errorf("got %d, %v; want the redirection, not followed", status, err)
	}
}

func TestVerbatimRequestsKeepClearOfAServersEarlyCloses(t *testing.T) {
	pool := scripted(t, func(p peer) {
		for p.receive() != nil {
			p.send(okAnswer)
		}
	})
	reusesAfter := func(idle time.Duration) bool {
		for _, c := range pool.idle {
			c.idleSince = time.Now().Add(-idle)
		}
		response, _, err := pool.Do(t.Context(), &Request{Verbatim: true})
		if err != nil {
			t.Fatal(err)
		}
		defer response.Close()
		_, _ = io.Copy(io.Discard, response) // a failure shows in the next request
		return response.Connected.IsZero()
	}
	if reusesAfter(0); !reusesAfter(0) || !reusesAfter(time.Second) {
		t.Error("the connection to an ordinary server was not used again")
	}
	pool.idle[0].close()       // which looks like the server's close
	const justNow = -time.Hour // however slowly this test runs
	if reusesAfter(0); reusesAfter(justNow) || reusesAfter(time.Second) {
		t.Error("a connection was used that the server may be about to close")
	}
}
