package client

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/turnload/turnload/internal/wire"
)

const (
	streamHeader = "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
	lastChunk    = "0\r\n\r\n"
	token        = `{"choices":[{"text":"tok","finish_reason":null}],"usage":null,"error":null}`
	finish       = `{"choices":[{"text":"","finish_reason":"length"}]}`
	done         = "[DONE]"
)

func usage(completion int) string {
	return fmt.Sprintf(`{"choices":[],"usage":{"prompt_tokens":7,"completion_tokens":%d,"prompt_tokens_details":{"cached_tokens":4}}}`, completion)
}

func events(data ...string) string { return "data: " + strings.Join(data, "\n\ndata: ") + "\n\n" }

func tokens(n int) string { return strings.Repeat(events(token), n) }

func chunk(text string) string { return fmt.Sprintf("%x\r\n%s\r\n", len(text), text) }

func streamOf(parts ...string) string {
	return streamHeader + chunk(strings.Join(parts, "")) + lastChunk
}

func answer(status int, body string) string {
	return fmt.Sprintf("HTTP/1.1 %d X\r\nContent-Length: %d\r\n\r\n%s", status, len(body), body)
}

// A script answers one request on a raw connection, and reports whether to keep that open.
type script func(conn *net.TCPConn, request *http.Request, body []byte) bool

// say pauses after the header, or the body would be read with it and never meet the poller.
func say(conn net.Conn, text string) {
	for _, part := range strings.SplitAfterN(text, "\r\n\r\n", 2) {
		fmt.Fprint(conn, part)
		time.Sleep(time.Millisecond)
	}
}

func says(text string) script {
	return func(conn *net.TCPConn, _ *http.Request, _ []byte) bool {
		say(conn, text)
		return false
	}
}

// hangsAfter says something and then waits for the client to leave.
func hangsAfter(text string) script {
	return func(conn *net.TCPConn, _ *http.Request, _ []byte) bool {
		say(conn, text)
		_, _ = io.Copy(io.Discard, conn)
		return false
	}
}

func serve(t testing.TB, answer script) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	converse := func(conn net.Conn) {
		defer conn.Close()
		for reader := bufio.NewReader(conn); ; {
			request, err := http.ReadRequest(reader)
			if err != nil {
				return
			}
			if body, err := io.ReadAll(request.Body); err != nil || !answer(conn.(*net.TCPConn), request, body) {
				return
			}
		}
	}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go converse(conn)
		}
	}()
	return listener.Addr().String()
}

func connect(t testing.TB, config Config, answer script) *Client {
	config.Endpoints = append(config.Endpoints, serve(t, answer))
	c, err := New(config, true)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Close)
	return c
}

// asking returns a request that suits every API, with a prompt of so many tokens.
func asking(maxTokens, promptTokens int) *Request {
	prompt := wire.IDPrompt(slices.Repeat([]uint32{12345}, promptTokens)...)
	prompt.Conversation = &wire.Conversation{Messages: []wire.Message{{Role: wire.RoleUser, Text: []byte("Hi")}}}
	return &Request{MaxTokens: maxTokens, PromptTokens: promptTokens, KeepReply: true, Prompt: prompt}
}

func ask(c *Client, maxTokens int) *Result {
	return c.Do(context.Background(), asking(maxTokens, 1))
}
