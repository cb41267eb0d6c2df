package client

import (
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
	_, endpointsErr := c.endpoints()
	_, headersErr := c.headers()
	_, bodyErr := c.bodyWriter(wire.BodyOptions{})
	errs := []error{endpointsErr, headersErr, bodyErr}
	check := func(ok bool, format string, args ...any) {
		if !ok {
			errs = append(errs, fmt.Errorf(format, args...))
		}
	}
	api, err := c.api()
	check(c.Tools == 0 || err != nil || api.TakesMessages(), "--tools needs --api chat, messages or responses")
	check(c.Tools >= 0 && c.Tools <= prompt.MaxTools, "--tools must be from 0 to %d", prompt.MaxTools)
	check(c.MaxContext >= 0, "--max-context must not be negative")
	check(c.Timeout >= 0, "--timeout must not be negative")
	check(c.VocabSize == 0 || (c.VocabSize >= prompt.MinVocabSize && c.VocabSize <= prompt.MaxVocabSize),
		"--vocab-size must be from %d to %d", prompt.MinVocabSize, prompt.MaxVocabSize)
	check(isHeaderValue(c.APIKey), "the API key holds a line break or another control character")
	check(c.SessionHeader == "" || isHeaderName(c.SessionHeader), "--session-header takes the name of a header")
	check(c.EchoHeader == "" || isHeaderName(c.EchoHeader), "--echo-header takes the name of a header")
	check(c.WorkerHeader == "" || isHeaderName(c.WorkerHeader), "--worker-header takes the name of a header")
	return errors.Join(errs...)
}

func (c *Config) endpoints() ([]transport.Endpoint, error) {
	endpoints := make([]transport.Endpoint, len(c.Endpoints))
	for i, text := range c.Endpoints {
		endpoint, err := transport.ParseEndpoint(text)
		if err != nil {
			return nil, flagError("--endpoint", err)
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
			return nil, errors.New(`--header takes "Name: value", on one line`)
		}
		switch strings.ToLower(name) {
		case "content-length", "transfer-encoding", "accept-encoding":
			return nil, fmt.Errorf("--header: %s would change how requests or streams are framed", name)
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
	endpoints, _ := c.endpoints() // a faulty one implies nothing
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
	if c.Server == "" {
		return wire.VLLM, nil
	}
	return wire.ParseServer(c.Server)
}

func (c *Config) bodyWriter(options wire.BodyOptions) (*wire.BodyWriter, error) {
	api, apiErr := c.api()
	server, serverErr := c.server()
	if apiErr != nil || serverErr != nil {
		return nil, errors.Join(flagError("--server", serverErr), flagError("--api", apiErr))
	}
	options.Server, options.Model, options.Extra = server, c.Model, c.ExtraBody
	writer, err := wire.NewBodyWriter(api, options)
	return writer, flagError("--extra-body", err)
}

func flagError(flag string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", flag, err)
}

func isHeaderName(name string) bool {
	return regexp.MustCompile("^[-!#$%&'*+.^_`|~0-9A-Za-z]+$").MatchString(name)
}

func isHeaderValue(value string) bool {
	return !strings.ContainsFunc(strings.TrimSpace(value), func(r rune) bool { return r != '\t' && unicode.IsControl(r) })
}
