package route

import (
	"crypto/md5"
	"slices"

	"github.com/turnload/turnload/internal/schema"
)

// BySession takes the worker that a hash of the session names, or without a session the next in turn.
const BySession = "session"

// SessionHash is the decision of BySession for a request with a session.
const SessionHash schema.Decision = "session_hash"

type sessionHash struct{ noSession roundRobin }

// choose moves only the sessions of a worker that is down, and spreads them over all the others.
func (p *sessionHash) choose(q query) choice {
	if q.Session == "" {
		return p.noSession.choose(q)
	}
	position := hashSession(q.Session, len(q.workers))
	if q.workers[position].Down {
		up := slices.DeleteFunc(slices.Clone(q.workers), func(w *worker) bool { return w.Down })
		position = slices.Index(q.workers, up[hashSession(q.Session, len(up))])
	}
	return choice{worker: position, decision: SessionHash}
}

// hashSession returns the MD5 of a session's id, as a big-endian integer, modulo n.
func hashSession(session string, n int) (remainder int) {
	for _, b := range md5.Sum([]byte(session)) {
		remainder = (remainder<<8 + int(b)) % n
	}
	return remainder
}
