package proxy

import (
	"cmp"
	"encoding/json"
	"strings"
)

// A Session is what a request says of the conversation that it belongs to.
type Session struct {
	// ID is empty if the request names none, and Parent unless it is a subagent's.
	ID, Parent string
}

// sessionOf reads the headers by which the known agents name their sessions.
func sessionOf(header func(name string) string) Session {
	if id := header("X-Session-Id"); id != "" { // turnload's and OpenCode's
		return Session{id, header("X-Parent-Session-Id")}
	}
	if id := header("Thread-Id"); id != "" { // Codex's, whose Session-Id names the root even in a subagent
		return Session{id, header("X-Codex-Parent-Thread-Id")}
	}
	root, agent := header("X-Claude-Code-Session-Id"), header("X-Claude-Code-Agent-Id")
	parent := header("X-Claude-Code-Parent-Agent-Id")
	switch {
	case root == "":
		return Session{ID: cmp.Or(header("Session_id"), header("Session-Id"), header("X-Session-Affinity"))} // pi's, and older Codex's
	case agent == "":
		return Session{ID: root}
	case parent == "":
		return Session{root + "/" + agent, root}
	}
	return Session{root + "/" + agent, root + "/" + parent}
}

// OrUser returns s or, if it names no session, the one that older versions of
// Claude Code put in a body's metadata.user_id. A plain user's id is no session.
func (s Session) OrUser(userID string) Session {
	if s.ID != "" || userID == "" {
		return s
	}
	var user struct {
		Session string `json:"session_id"`
	}
	if json.Unmarshal([]byte(userID), &user) != nil {
		_, user.Session, _ = strings.Cut(userID, "_session_")
	}
	return Session{ID: user.Session}
}
