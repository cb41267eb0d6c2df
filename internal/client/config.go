package client

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"
	"unicode"

	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/internal/wire/apis"
	"github.com/turnload/turnload/internal/wire/transport"
	"github.com/turnload/turnload/internal/workload/prompt"
)

// DefaultTimeout is the time limit of a request if none is set.
const DefaultTimeout = 10 * time.Minute

// A Config says where requests go and what they carry. replay.Target
// documents the fields.
type Config struct {
	Endpoints     []string
	API           string
	Server        string
	Model         string
	MaxContext    int
	VocabSize     int
	Tools         int
	APIKey        string
	KeySource     string // names the flag or variable that APIKey came from, for people
	Headers       []string
	Redact        []string
	ExtraBody     string
	SessionHeader string
	EchoHeader    string
	WorkerHeader  string
	Timeout       time.Duration
	TLS           *tls.Config
}

// Validate reports all that is wrong, by the names of the command's flags, and
// repeats no secret. It allows an empty list of endpoints.
func (c *Config) Validate() error {
	return c.ValidateNaming(func(_, flag string) string { return flag })
}

// ValidateNaming is Validate with another name for each setting, given its field and its flag.
func (c *Config) ValidateNaming(name func(field, flag string) string) error {
	var errs []error
	check := func(ok bool, field, flag, format string, args ...any) {
		if !ok {
			errs = append(errs, fmt.Errorf("%s%w", name(field, flag), fmt.Errorf(format, args...)))
		}
	}
	_, err := c.endpoints()
	check(err == nil, "Endpoints", "--endpoint", ": %w", err)
	_, err = c.headers()
	check(err == nil, "Headers", "--header", " %w", err)
	server, serverErr := c.server()
	check(serverErr == nil, "Server", "--server", ": %w", serverErr)
	api, apiErr := c.api()
	check(apiErr == nil, "API", "--api", ": %w", apiErr)
	if apiErr == nil && serverErr == nil {
		_, err = c.bodyWriter(api, server, false)
		check(err == nil, "ExtraBody", "--extra-body", ": %w", err)
	}
	check(c.Tools == 0 || apiErr != nil || api.TakesMessages(), "Tools", "--tools", " needs %s chat, messages or responses", name("API", "--api"))
	check(c.Tools >= 0 && c.Tools <= prompt.MaxTools, "Tools", "--tools", " must be from 0 to %d", prompt.MaxTools)
	check(c.MaxContext >= 0, "MaxContext", "--max-context", " must not be negative")
	check(c.Timeout >= 0, "Timeout", "--timeout", " must not be negative")
	check(c.VocabSize == 0 || (c.VocabSize >= prompt.MinVocabSize && c.VocabSize <= prompt.MaxVocabSize),
		"VocabSize", "--vocab-size", " must be from %d to %d", prompt.MinVocabSize, prompt.MaxVocabSize)
	check(isHeaderValue(c.APIKey), "APIKey", "the API key", " holds a line break or another control character")
	check(c.SessionHeader == "" || isHeaderName(c.SessionHeader), "SessionHeader", "--session-header", " takes the name of a header")
	check(c.EchoHeader == "" || isHeaderName(c.EchoHeader), "EchoHeader", "--echo-header", " takes the name of a header")
	check(c.WorkerHeader == "" || isHeaderName(c.WorkerHeader), "WorkerHeader", "--worker-header", " takes the name of a header")
	return errors.Join(errs...)
}

func (c *Config) endpoints() ([]transport.Endpoint, error) {
	endpoints := make([]transport.Endpoint, len(c.Endpoints))
	for i, text := range c.Endpoints {
		endpoint, err := transport.ParseEndpoint(text)
		if err != nil {
			return nil, err
		}
		endpoints[i] = endpoint
	}
	return endpoints, nil
}

func (c *Config) headers() ([]wire.Header, error) {
	headers := make([]wire.Header, len(c.Headers))
	for i, text := range c.Headers {
		name, value, found := strings.Cut(text, ":")
		name, value = strings.TrimSpace(name), strings.TrimSpace(value)
		if !found || !isHeaderName(name) || !isHeaderValue(value) {
			return nil, errors.New(`takes "Name: value", on one line`)
		}
		switch strings.ToLower(name) {
		case "content-length", "transfer-encoding", "accept-encoding":
			return nil, fmt.Errorf("cannot set %s, which would change how requests or streams are framed", name)
		}
		headers[i] = wire.Header{Name: name, Value: value}
	}
	return headers, nil
}

// HeaderNames returns the names of the extra headers, without their secret values.
func (c *Config) HeaderNames() []string {
	headers, _ := c.headers() // a header that does not parse has no name
	names := make([]string, len(headers))
	for i, header := range headers {
		names[i] = header.Name
	}
	return names
}

// APIName returns the name of the API that is given, or implied by the endpoints, or the default.
func (c *Config) APIName() string {
	api, err := c.api()
	if err != nil {
		return c.API
	}
	return api.Name()
}

func (c *Config) api() (wire.API, error) {
	endpoints, _ := c.endpoints() // an invalid endpoint implies no API
	var implied wire.API
	for _, endpoint := range endpoints {
		api := apis.ForRoute(endpoint.Route)
		if c.API != "" || api == nil {
			continue
		}
		if implied != nil && api != implied {
			return nil, fmt.Errorf("the endpoints' routes name both %s and %s; choose one", implied.Name(), api.Name())
		}
		implied = api
	}
	if implied != nil {
		return implied, nil
	}
	return apis.Named(c.API)
}

func (c *Config) server() (wire.Server, error) {
	return wire.ParseServer(cmp.Or(c.Server, string(wire.VLLM)))
}

func (c *Config) bodyWriter(api wire.API, server wire.Server, tokenIDs bool) (*wire.BodyWriter, error) {
	return wire.NewBodyWriter(api, wire.BodyOptions{Server: server, Model: c.Model, TokenIDs: tokenIDs, Extra: c.ExtraBody})
}

func isHeaderName(name string) bool {
	return regexp.MustCompile("^[-!#$%&'*+.^_`|~0-9A-Za-z]+$").MatchString(name)
}

func isHeaderValue(value string) bool {
	return !strings.ContainsFunc(strings.TrimSpace(value), func(r rune) bool { return r != '\t' && unicode.IsControl(r) })
}
