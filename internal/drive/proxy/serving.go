package proxy

import (
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"

	"github.com/turnload/turnload/internal/setup"
	"github.com/turnload/turnload/internal/wire/serve"
)

// KeyVariable holds the key to lend. It is not the load commands' own, whose key was never meant for every caller of a proxy.
const KeyVariable = "TURNLOAD_UPSTREAM_API_KEY"

// Serving is what a proxy and a Tap are both told: who may call, with whose credentials, and within which limits.
type Serving struct {
	// These are as in serve.Server.
	MaxBody      int
	BodyMemory   int64
	AllowedHosts []string
	Grace        time.Duration

	// ExposeState has the state routes, which name every client's session, answer other machines too.
	ExposeState bool
	// Key, if set, is lent to the callers that bring none. One with a space is a whole Authorization, such as "Basic dTpw".
	Key string

	// Trust is for https servers. Resolve reads it into TLS; without that, the system's roots are trusted.
	Trust setup.Trust
	TLS   *tls.Config
}

// SetMaxBody parses a size such as 64MiB.
func (s *Serving) SetMaxBody(text string) error {
	size, err := humanize.ParseBytes(text)
	if err != nil || size == 0 || size > 1<<30 {
		return errors.New("write a size up to 1GiB, such as 64MiB")
	}
	s.MaxBody = int(size)
	return nil
}

// SetBodyMemory parses a size such as 4GiB.
func (s *Serving) SetBodyMemory(text string) error {
	size, err := humanize.ParseBytes(text)
	if err != nil || size < 1<<20 || size > 1<<40 {
		return errors.New("write a size from 1MiB to 1TiB, such as 4GiB")
	}
	s.BodyMemory = int64(size)
	return nil
}

// Resolve checks the settings, in the words of the commands' flags, and fills in Key and TLS.
func (s *Serving) Resolve(getenv func(string) string) (err error) {
	s.Key = strings.TrimSpace(getenv(KeyVariable))
	switch {
	case s.Grace < 0:
		return errors.New("--grace must not be negative")
	case slices.ContainsFunc(s.AllowedHosts, func(name string) bool { return name == "" || strings.ContainsAny(name, "/*") }):
		return errors.New("--allow-host takes a host's whole name, such as llm.example.com")
	case strings.ContainsFunc(s.Key, unicode.IsControl):
		return fmt.Errorf("$%s has a line break or another control character", KeyVariable)
	}
	s.TLS, err = s.Trust.ReadTLS()
	return err
}

func (s *Serving) server(handler func(*serve.Call), onShortage func(error)) serve.Server {
	return serve.Server{Handler: handler, MaxBody: s.MaxBody, BodyMemory: s.BodyMemory, AllowedHosts: s.AllowedHosts, Grace: s.Grace, OnShortage: onShortage}
}
