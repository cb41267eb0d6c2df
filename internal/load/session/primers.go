package session

import (
	"cmp"
	"slices"
	"time"

	"github.com/turnload/turnload/internal/workload"
)

// idleShare bounds the tokens spent on priming sessions that send nothing during
// the run, as a multiple of the tokens for those that do.
const idleShare = 2

// A Primer is a turn from before a warm start that is sent again, for one token.
type Primer struct {
	arrival int
	session *workload.Session
	turn    int
	sent    time.Duration
}

// Tokens returns the length of its prompt.
func (p Primer) Tokens() int { return p.session.Trace.Input(&p.session.Turns[p.turn]) }

// Primers returns, oldest first, the last turns of the sessions that send before end.
// It adds those of sessions that have finished or are idle throughout the run, but that
// sent more recently and so compete for the cache. Without these, a session that has long
// been idle would still hit. The choice is made among the arrivals of all shards,
// so that together they prime what one process would. limit is the server's context limit, or 0.
func Primers(past, otherShards []workload.Arrival, end time.Duration, limit int) []Primer {
	var primers, idle []Primer
	oldest, room := time.Duration(0), 0
	for i, arrival := range slices.Concat(past, otherShards) {
		for member := range arrival.Session.WithSubagents() {
			turn := member.PrimingTurn(arrival.At, limit)
			if turn == workload.None {
				continue
			}
			p := Primer{i, member, turn, arrival.At + member.Turns[turn].Due}
			if due, ok := member.NextDue(arrival.At); ok && due < end {
				primers = append(primers, p)
				oldest, room = min(oldest, p.sent), room+idleShare*p.Tokens()
			} else {
				idle = append(idle, p)
			}
		}
	}
	oldestFirst := func(a, b Primer) int { return cmp.Compare(a.sent, b.sent) }
	slices.SortStableFunc(idle, oldestFirst)
	for _, p := range slices.Backward(idle) {
		if room -= p.Tokens(); room < 0 || p.sent <= oldest {
			break
		}
		primers = append(primers, p)
	}
	slices.SortStableFunc(primers, oldestFirst)
	return slices.DeleteFunc(primers, func(p Primer) bool { return p.arrival >= len(past) })
}
