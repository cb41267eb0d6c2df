package client

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/turnload/turnload/metrics"
)

// Whatever a body holds, the outcome is sound and does not depend on how the body is cut up.
func FuzzStream(f *testing.F) {
	const asked, key = 3, "SECRET-key"
	for _, body := range []string{
		tokens(asked) + events(finish, usage(asked), done),
		events(`{"choices":[{"text":"a","token_ids":[1,2,3],"prompt_token_ids":[`+strings.Repeat("7,", 1500)+`7]}]}`, finish),
		"\ufeff: hi\r\nevent: ping\r\ndata: x\r\n\r\n" + events(`{"choices":[{"delta":{"reasoning":"a","tool_calls":[{}]}}]}`),
		tokens(1) + events(`{"error":{"message":"`+key+`"}}`),
		"error: " + key + "\n\n",
		"error:\x00",
		"<html>" + key,
	} {
		f.Add(body, uint8(6))
	}
	answers := make(chan string, 1)
	c := connect(f, Config{APIKey: key}, func(conn *net.TCPConn, _ *http.Request, _ []byte) bool {
		_, err := io.WriteString(conn, <-answers)
		return err == nil
	})
	f.Fuzz(func(t *testing.T, body string, size uint8) {
		var outcomes []string
		for _, size := range []int{int(size) + 1, len(body) + 1} {
			// Each piece is given to a stream by hand, since a socket would join them again.
			s := idleStream(asked)
			var err error
			for piece := range slices.Chunk([]byte(body), size) {
				if err = s.Consume(piece, ms(1)); err != nil {
					break
				}
			}
			outcomes = append(outcomes, fmt.Sprint(s.result, s.done, s.serverError != "", err != nil))
		}
		// Of two lists of prompt ids in one event, where the pieces fall decides which is dropped.
		if outcomes[0] != outcomes[1] && strings.Count(body, "prompt_token_ids") < 2 {
			t.Errorf("in pieces %s\nwhole     %s", outcomes[0], outcomes[1])
		}

		answers <- streamHeader + chunk(body+"\n") + lastChunk
		r := ask(c, asked)
		ok := r.Status == metrics.StatusOK
		if ok != (r.Kind == "") || ok != (r.Message == "") || len(r.IDs) > asked || r.FirstToken.IsZero() != (r.Events == 0) ||
			(ok && r.Tokens() != asked && r.Events == 0) {
			t.Errorf("unsound: %+v", r)
		}
		if text := r.Message + r.FinishReason; strings.Contains(text, key) || !utf8.ValidString(text) || strings.ContainsFunc(text, unicode.IsControl) {
			t.Errorf("unfit to print: %q", text)
		}
	})
}
