package scrape

import (
	"crypto/tls"
	"fmt"
	"slices"
	"strings"

	"github.com/turnload/turnload/internal/schema"
	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/internal/wire/transport"
)

// A Target is one Prometheus endpoint.
type Target struct {
	Role     string
	Endpoint transport.Endpoint
	// TLS, if set, replaces the defaults for https.
	TLS *tls.Config
	// Headers go with every scrape. They may hold a key.
	Headers []wire.Header
}

// ParseTarget reads "[prefill=|decode=]URL". A server's root or its /v1 stands
// for its /metrics.
func ParseTarget(text string) (Target, error) {
	var target Target
	if role, rest, ok := strings.Cut(text, "="); ok && !strings.ContainsAny(role, ":/?@") {
		target.Role, text = strings.ToLower(strings.TrimSpace(role)), rest
		if target.Role != schema.Prefill && target.Role != schema.Decode {
			return Target{}, fmt.Errorf("the role %q is not prefill or decode", role)
		}
	}
	var err error
	target.Endpoint, err = transport.ParseURL(text)
	if err != nil {
		return Target{}, err
	}
	if path := target.Endpoint.Path; path == "" || path == "/v1" {
		target.Endpoint.Path = "/metrics"
	}
	return target, nil
}

// String returns the target as ParseTarget reads it, without its secrets.
func (t Target) String() string {
	if t.Role == "" {
		return t.Endpoint.String()
	}
	return t.Role + "=" + t.Endpoint.String()
}

// IsAt reports whether the target has the scheme, host and port of one of the
// servers, so that what is sent to it reaches nobody else.
func (t Target) IsAt(servers []transport.Endpoint) bool {
	return slices.ContainsFunc(servers, func(server transport.Endpoint) bool {
		return server.TLS == t.Endpoint.TLS && strings.EqualFold(server.Address(), t.Endpoint.Address())
	})
}
