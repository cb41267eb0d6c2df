package workload

import "testing"

// everyTenSeconds returns a session with turns due at 0, 10, 20 and 30 s.
func everyTenSeconds() *Session {
	session := chain(at(0, s, Unknown), at(10*s, s, Unknown), at(20*s, s, Unknown), at(30*s, s, Unknown))
	built(session)
	return session
}

func TestTurnsDueLeavesOutThoseBeforeTheWindow(t *testing.T) {
	// Arriving at -5 s puts the turns at -5, 5, 15 and 25 s.
	if got := everyTenSeconds().TurnsDue(-5*s, 10*s, 20*s); got != 1 {
		t.Errorf("got %d turns, want 1", got)
	}
}
