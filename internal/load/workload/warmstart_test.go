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

func TestOnlyASessionThatSendsDuringTheRunIsPrimed(t *testing.T) {
	// Arriving at -15 s puts the third turn at 5 s.
	session := everyTenSeconds()
	if long, short := session.PrimingTurn(-15*s, 6*s, 0), session.PrimingTurn(-15*s, 5*s, 0); long != 1 || short != None {
		t.Errorf("got the turns %d and %d, want 1 and none", long, short)
	}
}
