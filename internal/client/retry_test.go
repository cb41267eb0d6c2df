package client

import (
	"net/http"
	"strings"
	"testing"
	"time"
)

func withHeader(answer, header string) string {
	return strings.Replace(answer, "\r\n", "\r\n"+header+"\r\n", 1)
}

func TestWhichFailuresAreSentAgainOnEveryAPI(t *testing.T) {
	broken := streamHeader + chunk(": ping\n\n")
	for text, want := range map[string]bool{
		answer(400, ""): false, answer(401, ""): false, answer(404, ""): false, answer(413, ""): false, answer(307, ""): false,
		answer(408, ""): true, answer(409, ""): true, answer(429, ""): true, answer(500, ""): true, answer(503, ""): true, answer(529, ""): true,

		withHeader(answer(400, ""), "x-should-retry: true"):  true,
		withHeader(answer(503, ""), "x-should-retry: false"): false,
		withHeader(answer(400, ""), "Retry-After: 1"):        false,
		withHeader(answer(429, ""), "Retry-After: 120"):      true,
		withHeader(answer(429, ""), "Retry-After: 121"):      false,

		"":     true,
		broken: true,
		withHeader(broken, "x-should-retry: false"):                      false,
		streamOf("event: error\n", events(`{"error":{"message":"no"}}`)): true,
		answer(200, "<html>"):                                            false,
	} {
		for _, api := range []string{"completions", "chat", "messages", "responses"} {
			if r := ask(connect(t, Config{API: api}, says(text)), 3); r.Retryable() != want {
				t.Errorf("%s, %q: %s is retryable: %v", api, text, r.Kind, !want)
			}
		}
	}
}

func TestATimeoutIsSentAgainAndAWholeReplyIsNot(t *testing.T) {
	if r := ask(connect(t, Config{Timeout: 20 * time.Millisecond}, hangsAfter(streamHeader)), 3); !r.Retryable() {
		t.Errorf("%s is not retryable", r.Kind)
	}
	for _, length := range []int{3, 2} {
		reply := withHeader(streamOf(tokens(length), events(finish, usage(length), done)), "x-should-retry: true")
		if r := ask(connect(t, Config{}, says(reply)), 3); r.Retryable() {
			t.Errorf("a reply of %d tokens is retryable", length)
		}
	}
}

func TestTheWaitThatAServerNames(t *testing.T) {
	now := time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC)
	for _, c := range []struct {
		millis, after string
		want          time.Duration
	}{
		{"", "", 0},
		{"", "3", 3 * time.Second},
		{"", "0.25", 250 * time.Millisecond},
		{"1500", "9", 1500 * time.Millisecond},
		{"soon", "9", 9 * time.Second},
		{"-1", "9", 9 * time.Second},
		{"", now.Add(7 * time.Second).Format(http.TimeFormat), 7 * time.Second},
		{"", now.Add(-time.Hour).Format(http.TimeFormat), 0},
		{"", "-3", 0},
		{"NaN", "Inf", 0},
		{"", "1e300", 24 * time.Hour},
	} {
		header := func(name string) []byte {
			return []byte(map[string]string{"Retry-After-Ms": c.millis, "Retry-After": c.after}[name])
		}
		if got := readRetryHint(header, now).After; got != c.want {
			t.Errorf("%q ms and %q: got %v, want %v", c.millis, c.after, got, c.want)
		}
	}
}
