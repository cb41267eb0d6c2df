package route

import (
	"crypto/md5"
	"math/big"

	"github.com/cespare/xxhash/v2"
)

// Sessions remembers the last worker of the most recently active sessions. The
// empty id stands for a request without a session, and is never remembered.
type Sessions struct{ workers *lru[int] }

// NewSessions returns an empty table that holds up to capacity sessions.
func NewSessions(capacity int) Sessions { return Sessions{newLRU[int](capacity)} }

// Worker returns the worker of a session's last turn, or NoWorker.
func (s Sessions) Worker(session string) int {
	if worker, ok := s.workers.get(xxhash.Sum64String(session)); ok {
		return worker
	}
	return NoWorker
}

// Set notes where a session's turn went.
func (s Sessions) Set(session string, worker int) {
	if session != "" {
		s.workers.put(xxhash.Sum64String(session), worker)
	}
}

// HashSession returns the MD5 of a session's id, as a big-endian integer, modulo n.
func HashSession(session string, n int) int {
	sum := md5.Sum([]byte(session))
	number := new(big.Int).SetBytes(sum[:])
	return int(number.Mod(number, big.NewInt(int64(n))).Int64())
}
