package serve

import (
	"fmt"
	"io"
	"net/http"
	"runtime"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/turnload/turnload/internal/testing/testenv"
)

func echo(call *Call) {
	body := string(call.Request.Body())
	call.Stream("text/plain", func(w io.Writer) error {
		_, err := io.WriteString(w, body)
		return err
	})
}

func announce(length int) string {
	return fmt.Sprintf("POST / HTTP/1.1\r\nHost: h\r\nContent-Length: %d\r\n\r\n", length)
}

func TestMemoryFollowsTheBytesReceived(t *testing.T) {
	listener, _ := start(t, Server{Handler: echo, MaxBody: 1 << 30, stallTime: 50 * time.Millisecond})
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for _, request := range []string{announce(1e9) + "x", "POST / HTTP/1.1\r\nHost: h\r\nTransfer-Encoding: chunked\r\n\r\n3b9aca00\r\nx"} {
		if status := connect(t, listener).ask(request).StatusCode; status != http.StatusRequestTimeout {
			t.Errorf("a stalled %q gave %d", request, status)
		}
	}
	if runtime.ReadMemStats(&after); after.TotalAlloc-before.TotalAlloc > 4<<20 {
		t.Errorf("two bytes took %d MiB", (after.TotalAlloc-before.TotalAlloc)>>20)
	}
}

func TestBodiesShareALimit(t *testing.T) {
	listener, _ := start(t, Server{BodyMemory: 16 << 20, Handler: func(call *Call) {
		call.KeepBody()
		call.Stream("text/plain", func(io.Writer) error {
			<-call.Context().Done()
			return nil
		})
	}})
	var open []client
	for i, c := range []struct{ mebibytes, want int }{{9, 413}, {6, 200}, {6, 503}, {4, 200}, {4, 200}, {4, 503}, {2, 200}, {1, 503}} {
		open = append(open, connect(t, listener))
		if got := open[i].ask(post(c.mebibytes << 20)).StatusCode; got != c.want {
			t.Errorf("body %d, of %d MiB, gave %d, want %d", i, c.mebibytes, got, c.want)
		}
	}
	for _, c := range open {
		c.Close()
	}
	testenv.Eventually(t, "all the room back", func() bool { return connect(t, listener).ask(post(8<<20)).StatusCode == http.StatusOK })
}

func TestStalledSenderGivesItsRoomBack(t *testing.T) {
	listener, _ := start(t, Server{Handler: echo, BodyMemory: 2 << 20, stallTime: 50 * time.Millisecond})
	for range 3 {
		if status := connect(t, listener).ask(announce(1<<20) + strings.Repeat("x", 1<<20-1)).StatusCode; status != http.StatusRequestTimeout {
			t.Fatalf("status %d", status)
		}
	}
}

func TestCutBodyReachesNoHandler(t *testing.T) {
	listener, _ := start(t, Server{Handler: echo})
	for _, request := range []string{announce(5) + "abc", "POST / HTTP/1.1\r\nHost: h\r\nTransfer-Encoding: chunked\r\n\r\n3\r\nabc\r\n"} {
		c := connect(t, listener)
		c.send(request)
		_ = c.Conn.(interface{ CloseWrite() error }).CloseWrite() // a failure shows in the answer
		if response, err := http.ReadResponse(c.reader, nil); err != nil || response.StatusCode != http.StatusBadRequest {
			t.Errorf("%q gave %v, %v", request, response, err)
		}
	}
}

func TestRequestsStayApartHoweverTheyAreFramedAndCut(t *testing.T) {
	listener, _ := start(t, Server{Handler: echo})
	rapid.Check(t, func(r *rapid.T) {
		piece := rapid.SampledFrom([]string{"\r\n", "\n", "0", get, strings.Repeat("x", 3000)})
		bodies, sent := rapid.SliceOfN(rapid.SliceOfN(piece, 0, 8), 1, 4).Draw(r, "bodies"), ""
		for _, pieces := range bodies {
			sent += "POST / HTTP/1.1\r\nHost: h\r\n" + rapid.SampledFrom([]string{"", "X-A: " + strings.Repeat("a", 4050) + "\r\n"}).Draw(r, "field")
			if body := strings.Join(pieces, ""); rapid.Bool().Draw(r, "sized") {
				sent += fmt.Sprintf("content-length: %d\r\n\r\n%s", len(body), body)
				continue
			}
			sent += "transfer-encoding: Chunked\r\n\r\n"
			for _, piece := range pieces {
				sent += fmt.Sprintf("%x\r\n%s\r\n", len(piece), piece)
			}
			sent += rapid.SampledFrom([]string{"0\r\n\r\n", "0\r\nX-Sum: 1\r\n\r\n"}).Draw(r, "end")
		}
		c := connect(t, listener)
		defer c.Close()
		for sent != "" {
			n := min(len(sent), rapid.IntRange(1, 9000).Draw(r, "write"))
			c.send(sent[:n])
			sent = sent[n:]
		}
		for _, pieces := range bodies {
			response, err := http.ReadResponse(c.reader, nil)
			if err != nil {
				r.Fatal(err)
			}
			if got, err := io.ReadAll(response.Body); string(got) != strings.Join(pieces, "") || err != nil {
				r.Fatalf("got %.80q, %v", got, err)
			}
		}
	})
}

func TestBodyFollowsAContinue(t *testing.T) {
	listener, _ := start(t, Server{Handler: echo})
	c := connect(t, listener)
	interim := c.ask("POST / HTTP/1.1\r\nHost: h\r\nExpect: 100-continue\r\nContent-Length: 2\r\n\r\n")
	if body, _ := io.ReadAll(c.ask("hi").Body); interim.StatusCode != http.StatusContinue || string(body) != "hi" {
		t.Errorf("got %d, then %q", interim.StatusCode, body)
	}
}

func TestHTTP10StreamEndsWithItsConnection(t *testing.T) {
	listener, _ := start(t, Server{Handler: func(call *Call) {
		if echo(call); call.Path() == "/cut" {
			call.Stream("text/plain", func(io.Writer) error { return io.ErrUnexpectedEOF })
		}
	}})
	for line, want := range map[string]string{"POST /": "hi", "HEAD /": "", "POST /cut": ""} {
		c := connect(t, listener)
		c.send(line + " HTTP/1.0\r\nConnection: keep-alive\r\nContent-Length: 2\r\n\r\nhi")
		answer, err := io.ReadAll(c)
		header, body, _ := strings.Cut(string(answer), "\r\n\r\n")
		if body != want || strings.Contains(header, "chunked") || strings.Contains(header, "Length") || (err != nil) != (line == "POST /cut") {
			t.Errorf("%s gave %q, %v", line, answer, err)
		}
	}
}
