package client

import (
	"encoding/json"
	"net/url"
	"regexp"
	"strings"
)

var (
	secretName = regexp.MustCompile(`(?i)(^|[-_])(apikey|key|token|secret|password|authorization|credentials?)$`)
	// urlCredentials captures all before a URL's @, and then its password.
	urlCredentials = regexp.MustCompile(`://((?:[^\s/@:]*:)?([^\s/]+))@`)
	// namedValue captures the name and the value of NAME=value, --name value and "name": "value".
	namedValue = regexp.MustCompile(`([\w-]+)(?:=|"\s*:\s*| +)("[^"]*"|'[^']*'|[^\s"'&;]+)`)
	// keyList captures the words after --api-key, of which vLLM takes several.
	keyList = regexp.MustCompile(`--api[-_]key((?: +[^\s&;|<>-][^\s&;|<>]*)+)`)
)

// IsSecretName reports a variable, flag or field that is named like a secret.
func IsSecretName(name string) bool { return secretName.MatchString(name) }

// SecretsIn returns what looks like a secret in a shell command or a value:
// the passwords of URLs, and whatever follows a name such as --api-key or HF_TOKEN.
func SecretsIn(text string) (secrets []string) {
	for _, match := range urlCredentials.FindAllStringSubmatch(text, -1) {
		decoded, _ := url.PathUnescape(match[2]) // empty if it is not escaped well
		secrets = append(secrets, match[2], decoded)
	}
	for _, match := range keyList.FindAllStringSubmatch(text, -1) {
		for key := range strings.FieldsSeq(match[1]) {
			secrets = append(secrets, strings.Trim(key, `"'`))
		}
	}
	// A value may be the next name, so each search starts at the last one's value.
	for at := namedValue.FindStringSubmatchIndex(text); at != nil; at = namedValue.FindStringSubmatchIndex(text) {
		name, value := text[at[2]:at[3]], strings.Trim(text[at[4]:at[5]], `"'`)
		if IsSecretName(name) && !strings.HasPrefix(value, "--") {
			secrets = append(secrets, value)
		}
		text = text[at[4]:]
	}
	return secrets
}

// bodySecrets returns the secrets in a JSON object. Gateways take their providers' keys and URLs in a request's body.
func bodySecrets(body string) (secrets []string) {
	var walk func(value any, isSecret bool)
	walk = func(value any, isSecret bool) {
		switch value := value.(type) {
		case string:
			if isSecret {
				secrets = append(secrets, value)
			}
			if strings.Contains(value, "://") {
				secrets = append(secrets, SecretsIn(value)...)
			}
		case []any:
			for _, item := range value {
				walk(item, isSecret)
			}
		case map[string]any:
			for name, field := range value {
				walk(field, isSecret || IsSecretName(name) || strings.HasSuffix(name, "headers"))
			}
		}
	}
	var object any
	_ = json.Unmarshal([]byte(body), &object) // Validate refuses what is no JSON, without quoting it
	walk(object, false)
	return secrets
}
