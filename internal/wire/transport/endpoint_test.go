package transport

import (
	"strings"
	"testing"
)

func TestParseEndpoint(t *testing.T) {
	for text, want := range map[string]string{
		"host:8000":                           "http://host:8000 host:8000 /v1/models",
		" HTTP://host/ ":                      "http://host host:80 /v1/models",
		"https://host/v1/":                    "https://host host:443 /v1/models",
		"[::1]:8000/v1/completions":           "http://[::1]:8000 [::1]:8000 /v1/models",
		"https://[::1]/a/v1/chat/completions": "https://[::1]/a [::1]:443 /a/v1/models",
		"u:secret@host/a?key=secret":          "http://host/a host:80 /a/v1/models?key=secret",
	} {
		e, err := ParseEndpoint(text)
		if got := e.String() + " " + e.address() + " " + e.requestURI("/v1/models"); got != want || err != nil {
			t.Errorf("%q gave %q, %v; want %q", text, got, err, want)
		}
	}
}

func TestBadURLIsRefusedWithoutItsPassword(t *testing.T) {
	for _, text := range []string{
		"", "ftp://u:secret@host", "u:secret@", "u:secret@host:0", "u:secret@host:70000",
		"u:secret/x@host", "u:12/secret@host", "u:/secret@host", "u:p@secret/x@host", "secret#x@host",
	} {
		if _, err := ParseURL(text); err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("%q gave %v", text, err)
		}
	}
}
