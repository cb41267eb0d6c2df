package record

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"strings"
	"testing"

	"github.com/valyala/fasthttp"

	"github.com/turnload/turnload/internal/ingest/recording"
	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/internal/wire/apis"
)

func TestBothSidesSeeWhatTheyWouldWithoutTheRecorder(t *testing.T) {
	type seen struct {
		line, body string
		header     http.Header
	}
	requests := make(chan seen, 1)
	server := upstream(t, func(w http.ResponseWriter, r *http.Request) {
		requests <- seen{r.Method + " " + r.RequestURI, string(testenv.Must(io.ReadAll(r.Body))), r.Header}
		for _, field := range [][2]string{{"Set-Cookie", "a=1"}, {"Set-Cookie", "b=2"}, {"X-Request-Id", "theirs"}, {"Server", "uvicorn"}, {"Content-Type", "x/y"}} {
			w.Header().Add(field[0], field[1])
		}
		w.WriteHeader(http.StatusTeapot)
		fmt.Fprint(w, " as\r\nsent ")
	})
	tap := startTap(t, server, newPath(t))
	for _, c := range [][2]string{
		{chatRoute + "?beta=true&a=%2F+b", " " + chat("hi") + "\n"},
		{"/v1/messages", "\xff not JSON"},
		{"/v1/responses", ""},
		{"/health", "x"},
		{"/metrics", "x"},
		{"//a/b%2Fc/", "x"},
	} {
		var sides [2][2]seen
		for i, url := range []string{server, tap.url} {
			response, body := post(t, url+c[0], c[1], "Anthropic-Beta", "a", "Anthropic-Beta", "b", "session_id", "s",
				"Cookie", "a=1; b=2", "Accept-Encoding", "br", "Authorization", "Bearer k", "X-Large", strings.Repeat("x", 30_000))
			request := <-requests
			request.header.Del("Connection")
			response.Header.Del("Date")
			response.Header.Del("Content-Length")
			sides[i] = [2]seen{request, {response.Status, body, response.Header}}
		}
		if !reflect.DeepEqual(sides[0], sides[1]) {
			t.Errorf("directly: %.40q\nrecorded: %.40q", sides[0], sides[1])
		}
	}
	equal(t, "error", tap.stop(), nil)
	equal(t, "counts", fmt.Sprint(tap.Counts()), "{1 0 0 map[unreadable:2]}")
}

func TestEveryAPIIsRecordedStreamedOrNotCompressedOrNot(t *testing.T) {
	bodies := map[string]string{
		"completions": `{"prompt":[1,2,3]}`, "chat": chat("a dozen byte"), "responses": `{"input":"a dozen byte"}`,
		"messages": `{"max_tokens":9,"messages":[{"role":"user","content":"a dozen byte"}]}`,
	}
	packers := map[string]func(dst, src []byte) []byte{
		"identity": func(_, src []byte) []byte { return src }, "gzip": fasthttp.AppendGzipBytes,
		"deflate": fasthttp.AppendDeflateBytes, "br": fasthttp.AppendBrotliBytes, "zstd": fasthttp.AppendZstdBytes,
	}
	answers, path := make(chan []byte, 1), newPath(t)
	tap := startTap(t, upstream(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Encoding", r.Header.Get("Content-Encoding"))
		_, _ = w.Write(<-answers) // the client checks it
	}), path)
	sent := 0
	for _, api := range apis.All() {
		for encoding, pack := range packers {
			for _, streamed := range []bool{true, false} {
				output := wire.Output{Text: []byte("hello"), FinishReason: wire.FinishLength, Usage: wire.NewUsage(30, 2, 16)}
				writer := api.NewReplyWriter(wire.ReplyOptions{Request: &wire.Request{IncludeUsage: true}})
				answer := writer.Whole(&output)
				if streamed {
					answer = api.NewReplyWriter(wire.ReplyOptions{Request: &wire.Request{IncludeUsage: true}}).AppendEvents(nil, &output)
				}
				answer = pack(nil, answer)
				answers <- answer
				name := fmt.Sprint(api.Name(), " in ", encoding, ", streamed ", streamed)
				_, got := post(t, tap.url+api.Route(), string(pack(nil, []byte(bodies[api.Name()]))), "Content-Encoding", encoding)
				equal(t, "answer to "+name, got, string(answer))

				sent++
				tap.awaitRecorded(t, sent)
				row := readRows(t, path)[sent-1]
				if row.InputTokens == nil || row.CachedTokens == nil || row.OutputTokens == nil {
					t.Fatalf("%s has no usage: %+v", name, row)
				}
				equal(t, "row of "+name,
					fmt.Sprintln(row.API, row.Status, row.Outcome, *row.InputTokens, *row.CachedTokens, *row.OutputTokens, row.OutputBytes, row.TTFTS != nil),
					fmt.Sprintln(api.Name(), 200, "finished", 30, 16, 2, 5, streamed))
				if streamed && *row.TTFTS > row.ServiceS {
					t.Errorf("%s has its first token after its end: %+v", name, row)
				}
			}
		}
	}
}

func TestRowsSayHowARequestEnded(t *testing.T) {
	flush := func(w http.ResponseWriter, text string) {
		fmt.Fprint(w, text)
		w.(http.Flusher).Flush()
	}
	for _, c := range []struct {
		want, sent string
		status     int
		// The server hangs up after what it sent, or the client does, or neither.
		cut, leave bool
	}{
		{want: "429 failed", status: 429, sent: `{"error":"busy"}`},
		{want: "200 failed", status: 200, sent: `data: {"error":{"message":"dead"}}` + "\n\ndata: [DONE]\n\n"},
		{want: "200 cut", status: 200, sent: tokenEvent, cut: true},
		{want: "502 failed", cut: true},
		{want: "200 abandoned", status: 200, sent: tokenEvent, leave: true},
		{want: "0 abandoned", leave: true},
		{want: "200 finished", status: 200, sent: chatStream, leave: true},
	} {
		ctx, leave := context.WithCancel(t.Context())
		path := newPath(t)
		tap := startTap(t, upstream(t, func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body) // or the server would not notice a closed connection
			if c.status != 0 {
				w.WriteHeader(c.status)
				flush(w, c.sent)
			} else if c.leave {
				leave()
			}
			if c.cut {
				panic(http.ErrAbortHandler)
			}
			if c.leave {
				<-r.Context().Done()
			}
		}), path)
		if response, err := send(ctx, tap.url+chatRoute, chat("hi")); err == nil {
			_, err = io.ReadFull(response.Body, make([]byte, len(c.sent)))
			if err == nil && !c.leave {
				_, err = io.Copy(io.Discard, response.Body)
			}
			equal(t, "the client saw a cut in "+c.want, err != nil, c.want == "200 cut")
			response.Body.Close()
		}
		tap.awaitRecorded(t, 1)
		leave()
		row := readRows(t, path)[0]
		equal(t, "status and outcome", fmt.Sprint(row.Status, " ", row.Outcome), c.want)
	}
}

func TestBodyThatIsNotUnderstoodAndHasNoUsageIsCountedInTheFile(t *testing.T) {
	path := newPath(t)
	tap := startTap(t, upstream(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, tokenEvent) }), path)
	for _, c := range [][2]string{{`{"hunter2":}`, ""}, {chat("hi"), "gzip"}, {chat("hi"), "unheard-of"}} {
		_, answer := post(t, tap.url+chatRoute, c[0], "Content-Encoding", c[1])
		equal(t, "answer", answer, tokenEvent)
	}
	equal(t, "notice", <-tap.notices, "the body of a request to /v1/chat/completions was not understood; requests are served, but not recorded (1 so far)")
	equal(t, "error", tap.stop(), nil)
	dropped := 0
	for _, row := range readRows(t, path) {
		equal(t, "cause", row.DropCause, recording.DropUnreadable)
		dropped += row.DroppedRows
	}
	equal(t, "dropped rows", dropped, 3)
}
