package client

import (
	"cmp"
	"encoding/json"
	"html"
	"net/url"
	"slices"
	"strings"
	"unicode"

	"github.com/turnload/turnload/internal/transport"
)

// Hidden replaces a secret.
const Hidden = "[hidden]"

const (
	// A shorter value is no secret, and hiding it would garble every message.
	minSecret = 4
	// maxServerText bounds what a record keeps of a server's words, in bytes.
	maxServerText = 1000
)

// Secrets hides a Config's key, header values and URL credentials in text.
type Secrets struct{ replacer *strings.Replacer }

// Secrets returns what hides the secrets of c, also as a server may re-encode them.
func (c *Config) Secrets() Secrets {
	secrets := []string{c.APIKey}
	for _, text := range c.Headers {
		_, value, _ := strings.Cut(text, ":")
		secrets = append(secrets, value)
		// A server may echo the token without its scheme, or a cookie without its name.
		for part := range strings.SplitSeq(value, ";") {
			if i := strings.IndexAny(strings.TrimSpace(part), " ="); i >= 0 {
				secrets = append(secrets, strings.TrimSpace(part)[i+1:])
			}
		}
	}
	for _, text := range c.Endpoints {
		endpoint, _ := transport.ParseEndpoint(text) // one that does not parse is never used
		password, hasPassword := endpoint.User.Password()
		if !hasPassword {
			password = endpoint.User.Username() // a token in the place of the name
		}
		secrets = append(secrets, password, strings.TrimPrefix(endpoint.BasicAuth(), "Basic "))
		query, _ := url.ParseQuery(endpoint.Query) // it returns what it could read
		for _, values := range query {
			secrets = append(secrets, values...)
		}
	}

	var forms []string
	for _, secret := range secrets {
		if secret = strings.TrimSpace(secret); len(secret) >= minSecret {
			quoted, _ := json.Marshal(secret) // a string always marshals
			escaped := string(quoted[1 : len(quoted)-1])
			forms = append(forms, secret, escaped, strings.ReplaceAll(escaped, "/", `\/`),
				url.QueryEscape(secret), url.PathEscape(secret), html.EscapeString(secret))
		}
	}
	// The longest goes first, so that one secret within another leaves no rest.
	slices.SortStableFunc(forms, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	var pairs []string
	for _, form := range forms {
		pairs = append(pairs, form, Hidden)
	}
	return Secrets{strings.NewReplacer(pairs...)}
}

// Hide returns text without the secrets.
func (s Secrets) Hide(text string) string { return s.replacer.Replace(text) }

// Clean makes a server's words fit to keep and print: without secrets or control
// characters, on one line, and short. It cuts last, so that no secret is cut in two.
func (s Secrets) Clean(text string) string {
	text = strings.Join(strings.FieldsFunc(s.Hide(text), func(r rune) bool { return r == ' ' || unicode.IsControl(r) }), " ")
	if len(text) > maxServerText {
		text = text[:maxServerText] + "…"
	}
	return strings.ToValidUTF8(text, "")
}
