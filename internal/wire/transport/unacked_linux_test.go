package transport

import (
	"io"
	"testing"
	"time"

	"github.com/turnload/turnload/internal/testing/testenv"
)

// A lateBody calls before once the pool has found its connection open, and has yet to write.
type lateBody struct {
	Bytes
	before func()
}

func (b lateBody) Send(w io.Writer) error {
	b.before()
	return b.Bytes.Send(w)
}

func TestVerbatimRequestThatCrossesAnIdleCloseIsSentAgain(t *testing.T) {
	for _, size := range []int{10, 8 << 20} {
		idleOver := make(chan struct{})
		pool := scripted(t, func(p peer) {
			p.receive()
			if p.send(okAnswer); p.number == 1 {
				<-idleOver
			}
		})
		if _, _, err := pool.Fetch(t.Context(), &Request{}, 10); err != nil {
			t.Fatal(err)
		}
		idle, first := pool.idle[0], true
		response, reconnects, err := pool.Do(t.Context(), &Request{Verbatim: true, ConnectTimeout: time.Minute, Body: lateBody{make(Bytes, size), func() {
			if first {
				first = false
				close(idleOver)
				testenv.Eventually(t, "the server's close", func() bool { return !idle.usable() })
			}
		}}})
		if err != nil || reconnects != 1 {
			t.Fatalf("%d bytes: %d reconnects, %v", size, reconnects, err)
		}
		response.Close()
	}
}
