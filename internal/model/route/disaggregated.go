package route

import (
	"crypto/md5"
	"math/big"
	"slices"

	"github.com/turnload/turnload/internal/schema"
)

func (r *Router) choosePrefill(row *schema.BreakdownRow, session string) *worker {
	row.Policy = string(r.config.PrefillRouting)
	row.MeanRequests = meanRequests(row.Candidates[:len(r.front)])
	if r.config.PrefillRouting == BySession && session != "" {
		row.Decision = SessionHash
		return bySession(r.front, session)
	}
	row.Decision = schema.Decision(RoundRobin)
	return inTurn(r.front, &r.turn)
}

func (r *Router) bookDecode(b *Assignment) {
	w := inTurn(r.decode, &r.decodeTurn)
	b.decode = w.book(b.Row.InputLength, 0)
	b.Row.DecodeIndex, b.Row.DecodeURL, b.Row.DecodeRank = w.Index, w.URL, w.Rank
}

// ReplaceDecode moves a request whose decode worker could not be reached to the next one.
func (r *Router) ReplaceDecode(b *Assignment) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	b.decode.release()
	if err := r.allDown(r.decode); err != nil {
		return err
	}
	r.bookDecode(b)
	return nil
}

// inTurn returns the next of the workers that is up, of which there must be one.
func inTurn(workers []*worker, turn *int) *worker {
	for {
		i := *turn % len(workers)
		*turn = i + 1
		if !workers[i].Down {
			return workers[i]
		}
	}
}

// bySession moves only the sessions of a worker that is down, and spreads them over all the others.
func bySession(workers []*worker, session string) *worker {
	chosen := workers[hashSession(session, len(workers))]
	if !chosen.Down {
		return chosen
	}
	up := slices.DeleteFunc(slices.Clone(workers), func(w *worker) bool { return w.Down })
	return up[hashSession(session, len(up))]
}

// hashSession returns the MD5 of a session's id, as a big-endian integer, modulo n.
func hashSession(session string, n int) int {
	sum := md5.Sum([]byte(session))
	number := new(big.Int).SetBytes(sum[:])
	return int(number.Mod(number, big.NewInt(int64(n))).Int64())
}
