package client

import (
	"strings"
	"testing"
)

func TestNoPartOfASecretShows(t *testing.T) {
	const key = `QZXJ"&/QZXJQZXJQZXJQZXJQZXJQZXJQZXJ`
	cutShort := "HTTP/1.1 401 X\r\nContent-Length: 999\r\n\r\nbad key "
	for name, said := range map[string]string{
		"cut by the connection":  cutShort + key[:6],
		"cut by the error limit": answer(401, strings.Repeat(" ", maxErrorBody-6)+key),
		"cut in a preamble":      answer(200, strings.Repeat(" ", 7000)+strings.Repeat(key+" ", 99)),
		"shortened":              answer(401, "bad key "+key[:20]+"... was given"),
		"wrapped":                answer(401, key[:17]+"\n"+key[17:]+" is wrong"),
		"around a stray byte":    answer(401, key[:6]+"\xff"+key[6:]+" is wrong"),
		"in Python's JSON":       answer(401, `{"key":"`+strings.Replace(key, `"`, `\"`, 1)+`"}`),
		"in an event of no JSON": streamOf(events("bad key " + key)),
		"in an error field":      streamHeader + chunk("error: bad key "+key[:6]),
	} {
		config := Config{APIKey: key, Endpoints: []string{serve(t, says(said))}}
		c, _ := New(config, false)
		if r := ask(c, 1); strings.Contains(r.Message, "QZXJ") || !strings.Contains(r.Message, Hidden) {
			t.Errorf("%s: %s", name, r.Message)
		}
		if _, err := Discover(t.Context(), config, 0); err != nil && strings.Contains(err.Error(), "QZXJ") {
			t.Errorf("%s, in discovery: %v", name, err)
		}
	}
}

func TestWordsThatASecretHappensToHoldStay(t *testing.T) {
	secrets := (&Config{APIKey: "sk-no-key-required", Headers: []string{"X-Pool: inference-pool-a"}}).Secrets()
	if got := secrets.cleanMessage("Field required") + " " + secrets.Clean("inference-pool-b"); got != "Field required inference-pool-b" {
		t.Error(got)
	}
}

func TestAGatewaysOwnCredentialsAreHidden(t *testing.T) {
	if got := new(Config).Secrets().Clean("http://me:p@ss@gpu1:8000/v1, says me@home"); got != "http://[hidden]@gpu1:8000/v1, says me@home" {
		t.Errorf("got %q", got)
	}
}
