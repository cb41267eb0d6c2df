package wire

import (
	"net/url"
	"strconv"
	"strings"
)

// SizingSuffix ends the session id of the requests that size chat prompts before
// a run. They reach a server's logs, but have no record.
const SizingSuffix = "-sizing"

// maxChatID keeps a request id within any server's limit on headers.
const maxChatID = 128

// A RequestID names a request in records, headers and the logs of routers and
// engines, as SESSION:TURN:CHAT:INDEX. A retry adds its attempt's number, as in INDEX.2.
type RequestID struct {
	Session string
	// Turn and ChatID are the trace's own names for the request.
	Turn   int
	ChatID string
	// Index counts the session's turns from 0, and Retries the turn's earlier attempts.
	Index, Retries int
}

// String has four fields whatever the ChatID holds.
func (id RequestID) String() string {
	chatID := url.QueryEscape(id.ChatID[:min(len(id.ChatID), maxChatID)])
	text := id.Session + ":" + strconv.Itoa(id.Turn) + ":" + chatID + ":" + strconv.Itoa(id.Index)
	if id.Retries > 0 {
		text += "." + strconv.Itoa(id.Retries+1) // a dash would read as the start of an engine's own suffix
	}
	return text
}

// ParseRequestID reads what String wrote, and reports whether text has that form.
func ParseRequestID(text string) (RequestID, bool) {
	fields := strings.Split(text, ":")
	last := len(fields) - 1
	if last < 3 {
		return RequestID{}, false
	}
	turn, turnErr := strconv.Atoi(fields[last-2])
	chatID, chatErr := url.QueryUnescape(fields[last-1])
	indexText, attemptText, isRetry := strings.Cut(fields[last], ".")
	if !isRetry {
		attemptText = "1"
	}
	index, indexErr := strconv.Atoi(indexText)
	attempt, attemptErr := strconv.Atoi(attemptText)
	if turnErr != nil || chatErr != nil || indexErr != nil || attemptErr != nil || attempt < 1 {
		return RequestID{}, false
	}
	return RequestID{strings.Join(fields[:last-2], ":"), turn, chatID, index, attempt - 1}, true
}

// IsSizing reports whether a request id, even inside an engine's own id for
// the request, is that of a request that sizes prompts.
func IsSizing(id string) bool { return strings.Contains(id, SizingSuffix+":") }
