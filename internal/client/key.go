package client

import (
	"net/http"
	"slices"
	"strings"

	"github.com/turnload/turnload/internal/wire/transport"
)

// The variables that a key may come from.
const (
	KeyVariable       = "TURNLOAD_API_KEY"
	openAIKeyVariable = "OPENAI_API_KEY"
)

// KeyFromEnvironment returns the key for some servers, and the variable that it came from. Many shells hold
// OPENAI_API_KEY for other programs, so that is used only if every server is OpenAI's own.
func KeyFromEnvironment(getenv func(string) string, servers []transport.Endpoint, verifiesTLS bool) (key, source string) {
	variables := []string{KeyVariable}
	if verifiesTLS && len(servers) > 0 && !slices.ContainsFunc(servers, func(e transport.Endpoint) bool { return !isOpenAI(e) }) {
		variables = append(variables, openAIKeyVariable)
	}
	for _, name := range variables {
		if key = strings.TrimSpace(getenv(name)); key != "" {
			return key, "$" + name
		}
	}
	return "", ""
}

// isOpenAI also knows the regional hosts, such as eu.api.openai.com.
func isOpenAI(e transport.Endpoint) bool {
	return e.TLS && strings.HasSuffix("."+strings.TrimSuffix(strings.ToLower(e.Host), ":443"), ".api.openai.com")
}

// keyFor returns the key that requests to an endpoint carry, if any.
func (c *Config) keyFor(endpoint transport.Endpoint) string {
	if endpoint.User != nil {
		return "" // the URL's credentials go in its place
	}
	return strings.TrimSpace(c.APIKey)
}

// DescribeKey says that a key is sent to some servers, and from where. It is empty if none is.
func (c *Config) DescribeKey(servers []transport.Endpoint) string {
	servers = slices.DeleteFunc(slices.Clone(servers), func(e transport.Endpoint) bool { return c.keyFor(e) == "" })
	if len(servers) == 0 {
		return ""
	}
	text := "requests carry " + c.keyName()
	if slices.ContainsFunc(servers, func(e transport.Endpoint) bool { return !e.TLS }) {
		text += ", over plain HTTP"
	}
	return text
}

func (c *Config) keyName() string {
	if c.KeySource == "" {
		return "the key"
	}
	return "the key from " + c.KeySource
}

// keyAdvice says what to set, for an answer that refuses a request's credentials.
func (c *Client) keyAdvice(endpoint, status int) string {
	switch address := c.pools[endpoint].Endpoint(); {
	case status != http.StatusUnauthorized:
		return ""
	case address.User != nil:
		return "The server refused the credentials in its URL, which go in the place of --api-key."
	case c.config.keyFor(address) != "":
		return "The server refused " + c.config.keyName() + "."
	}
	return "No key was sent: give --api-key, or set $" + KeyVariable + ". $" + openAIKeyVariable + " goes only to OpenAI."
}
