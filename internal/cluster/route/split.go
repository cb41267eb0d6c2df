package route

import (
	"crypto/md5"
	"math/big"
	"slices"

	"github.com/turnload/turnload/internal/result/folder"
)

// A target is one data-parallel rank of a prefill worker.
type target struct {
	*worker
	rank int
}

func (w *worker) down() bool { return w.Down }

func (r *Router) choosePrefill(b *Booking, session string) {
	var targets []target
	for _, w := range r.front {
		for rank := range w.ranks {
			targets = append(targets, target{w, rank})
		}
	}
	var chosen target
	row := &b.Row
	if r.config.PrefillRouting == BySession && session != "" {
		chosen, row.Decision = bySession(targets, session), SessionHash
	} else {
		chosen, row.Decision = inTurn(targets, &r.turn), folder.Decision(RoundRobin)
	}
	b.Rank = chosen.rank
	row.Policy, row.ChosenIndex = string(r.config.PrefillRouting), chosen.Index
	row.MeanRequests = meanRequests(row.Candidates[:len(r.front)])
	row.Split = &folder.Split{PrefillIndex: chosen.Index, PrefillURL: chosen.URL}
}

func (r *Router) bookDecode(b *Booking) {
	w := inTurn(r.decode, &r.decodeTurn)
	b.decode = w.book(b.Row.InputLength, 0)
	b.Row.DecodeIndex, b.Row.DecodeURL = w.Index, w.URL
}

// ReplaceDecode moves a request whose decode worker could not be reached to the next one.
func (r *Router) ReplaceDecode(b *Booking) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	b.decode.release()
	if err := allDown(r.decode); err != nil {
		return err
	}
	r.bookDecode(b)
	return nil
}

// inTurn returns the next of the choices that is up, of which there must be one.
func inTurn[T interface{ down() bool }](choices []T, turn *int) T {
	for {
		i := *turn % len(choices)
		*turn = i + 1
		if !choices[i].down() {
			return choices[i]
		}
	}
}

// bySession moves only the sessions of a worker that is down, and spreads them over all the others.
func bySession(targets []target, session string) target {
	chosen := targets[hashSession(session, len(targets))]
	if !chosen.Down {
		return chosen
	}
	up := slices.DeleteFunc(slices.Clone(targets), target.down)
	return up[hashSession(session, len(up))]
}

// hashSession returns the MD5 of a session's id, as a big-endian integer, modulo n.
func hashSession(session string, n int) int {
	sum := md5.Sum([]byte(session))
	number := new(big.Int).SetBytes(sum[:])
	return int(number.Mod(number, big.NewInt(int64(n))).Int64())
}
