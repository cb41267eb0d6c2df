package client

import (
	"cmp"
	"encoding/json"
	"html"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/turnload/turnload/internal/wire/transport"
)

// Hidden replaces a secret.
const Hidden = "[hidden]"

const (
	// A shorter value is no secret, and hiding it would garble every message.
	minSecret = 4
	// An error message that holds this many consecutive bytes of a secret has them hidden.
	minFragment = 12
	// maxServerText bounds what a record keeps of a server's words, in bytes.
	maxServerText = 1000
)

// Secrets hides a Config's key, header values, URL credentials and the secrets of its extra body in text.
type Secrets struct {
	replacer *strings.Replacer
	forms    string // each after a line break
}

// Secrets returns what hides the secrets of c, also as a server may re-encode them.
func (c *Config) Secrets() Secrets {
	secrets := slices.Concat([]string{c.APIKey}, c.Redact, bodySecrets(c.ExtraBody))
	for _, text := range c.Headers {
		_, value, _ := strings.Cut(text, ":")
		secrets = append(secrets, value)
		// A server may repeat the token without its scheme, or a cookie without its name.
		for part := range strings.SplitSeq(value, ";") {
			if i := strings.IndexAny(strings.TrimSpace(part), " ="); i >= 0 {
				secrets = append(secrets, strings.TrimSpace(part)[i+1:])
			}
		}
	}
	for _, text := range c.Endpoints {
		endpoint, _ := transport.ParseEndpoint(text) // one that does not parse is never used
		secrets = append(secrets, URLSecrets(endpoint)...)
	}

	var forms []string
	for _, secret := range secrets {
		if secret = strings.TrimSpace(secret); len(secret) >= minSecret {
			quoted, _ := json.Marshal(secret) // a string always marshals
			escaped := string(quoted[1 : len(quoted)-1])
			plain := strconv.Quote(secret) // most JSON encoders leave <, > and & alone
			plain = plain[1 : len(plain)-1]
			forms = append(forms, secret, escaped, plain, strings.ReplaceAll(plain, "/", `\/`),
				url.QueryEscape(secret), url.PathEscape(secret), html.EscapeString(secret))
		}
	}
	// The longest goes first, so that one secret within another leaves no rest.
	slices.SortStableFunc(forms, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	var pairs []string
	for _, form := range forms {
		pairs = append(pairs, form, Hidden)
	}
	return Secrets{strings.NewReplacer(pairs...), "\n" + strings.Join(forms, "\n")}
}

// URLSecrets returns the credentials and the values of the query in an endpoint's URL.
func URLSecrets(endpoint transport.Endpoint) []string {
	password, hasPassword := endpoint.User.Password()
	if !hasPassword {
		password = endpoint.User.Username() // a token in the place of the name
	}
	secrets := []string{password, strings.TrimPrefix(endpoint.BasicAuth(), "Basic ")}
	query, _ := url.ParseQuery(endpoint.Query) // it returns what it could read
	for _, values := range query {
		secrets = append(secrets, values...)
	}
	return secrets
}

// Hide returns text without the secrets.
func (s Secrets) Hide(text string) string { return s.replacer.Replace(text) }

// Clean makes a server's words fit to keep and print: without secrets or control
// characters, on one line, and short. It cuts last, so that no secret is cut in two.
func (s Secrets) Clean(text string) string {
	text = s.Hide(strings.ToValidUTF8(text, ""))
	if strings.Contains(text, "@") { // a gateway may name its upstream with the credentials that it has for it
		text = urlCredentials.ReplaceAllLiteralString(text, "://"+Hidden+"@")
	}
	text = strings.Join(strings.FieldsFunc(text, func(r rune) bool { return r == ' ' || unicode.IsControl(r) }), " ")
	if len(text) > maxServerText {
		text = strings.ToValidUTF8(text[:maxServerText], "") + "…"
	}
	return text
}

// cleanMessage is Clean for an error message, which may hold only a part of a secret: wrapped
// or shortened by the server, or cut off by the end of a read. Ids and workers' names get only
// Clean, since two that differ must not become equal.
func (s Secrets) cleanMessage(text string) string {
	var clean strings.Builder
	for text = s.Clean(text); text != ""; {
		n := 0
		for n < len(text) && strings.Contains(s.forms, text[:n+1]) {
			n++
		}
		if n >= minFragment || (n >= minSecret && strings.Contains(s.forms, "\n"+text)) {
			clean.WriteString(Hidden)
		} else {
			n = 1
			clean.WriteByte(text[0])
		}
		text = text[n:]
	}
	return strings.ToValidUTF8(clean.String(), "")
}
