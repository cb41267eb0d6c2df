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
		if got := e.String() + " " + e.Address() + " " + e.requestURI("/v1/models"); got != want || err != nil {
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

func TestAListIsSplitOnlyWhereACommaCannotBePartOfAURL(t *testing.T) {
	for list, want := range map[string]int{
		"a:1":                         1,
		"a:1, b:2,[::1]:3":            3,
		"me:p@a:1,me:p@b:2":           2,
		"a:1?k=v,http://me:p@b:2":     2,
		"http://me:p%2Cw@a:1":         1,
		"http://me:123,SECRET@a:1":    0,
		"http://a:1?key=first,SECRET": 0,
		"a:1,2":                       0,
	} {
		urls, err := SplitURLs(list)
		if len(urls) != want || (err != nil) != (want == 0) || (err != nil && strings.Contains(err.Error(), "SECRET")) {
			t.Errorf("%s: %q, %v", list, urls, err)
		}
	}
}
