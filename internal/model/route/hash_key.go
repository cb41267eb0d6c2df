package route

import (
	"bytes"
	"fmt"
	"strings"
	"unicode"
)

// These functions give a Request.HashKey as vllm-router spells it.

// SessionKey returns the key of a request with an X-Session-Id.
func SessionKey(id string) string { return "header:x-session-id:" + id }

// HeaderKey returns the key that a request's headers give, or "" if they give none.
func HeaderKey(header func(name string) string) string {
	unreadable := func(r rune) bool { return r != '\t' && (r < ' ' || r > '~') }
	for _, name := range []string{"x-session-id", "x-user-id", "x-tenant-id", "x-correlation-id", "x-request-id", "x-trace-id"} {
		if value := header(name); value != "" && !strings.ContainsFunc(value, unreadable) {
			return "header:" + name + ":" + value
		}
	}
	return ""
}

// TextKey returns the key of a request whose headers give none: the value of a field in some text, or else the text itself.
func TextKey(text []byte) string {
	if id, found := scanField(scanObject(text, "session_params"), "session_id"); found {
		return "session:" + string(id)
	}
	for _, field := range []struct{ name, kind string }{{"user", "user:"}, {"session_id", "session:"}, {"user_id", "user:"}} {
		if value, found := scanField(text, field.name); found {
			return field.kind + string(value)
		}
	}
	const longestPlain = 100
	if len(text) > longestPlain {
		return fmt.Sprintf("request_hash:%016x", ringHash(text))
	}
	return "request:" + string(text)
}

// scanField finds a value as the real router does, without parsing: it knows no nesting and no escapes.
// So every user_id that holds JSON, as Claude Code's does, reads as `{\`.
func scanField(text []byte, name string) (value []byte, found bool) {
	for _, quote := range []string{`"`, `'`, ""} {
		rest := afterName(text, quote+name+quote)
		if len(rest) == 0 {
			continue
		}
		if rest[0] == '"' || rest[0] == '\'' {
			value, _, found = bytes.Cut(rest[1:], rest[:1])
		} else {
			if end := bytes.IndexAny(rest, ",}] \n\r\t"); end >= 0 {
				rest = rest[:end]
			}
			value, found = rest, len(rest) > 0
		}
		if found {
			return value, true
		}
	}
	return nil, false
}

// scanObject returns the first text in braces after a field's name, or nil.
func scanObject(text []byte, name string) []byte {
	rest := afterName(text, `"`+name+`"`)
	if rest == nil {
		rest = afterName(text, `'`+name+`'`)
	}
	_, rest, _ = bytes.Cut(rest, []byte("{"))
	depth := 1
	for i, b := range rest {
		switch b {
		case '{':
			depth++
		case '}':
			if depth--; depth == 0 {
				return rest[:i]
			}
		}
	}
	return nil
}

// afterName returns what follows the first use of a name and its colon, or nil if that use has no colon.
func afterName(text []byte, name string) []byte {
	_, rest, _ := bytes.Cut(text, []byte(name))
	rest, hasColon := bytes.CutPrefix(bytes.TrimLeftFunc(rest, unicode.IsSpace), []byte(":"))
	if !hasColon {
		return nil
	}
	return bytes.TrimLeftFunc(rest, unicode.IsSpace)
}
