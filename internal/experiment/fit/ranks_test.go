package fit

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/metrics"
)

func TestATablesRequestsAreSpreadOverTheRanks(t *testing.T) {
	// A step takes 10 ms and 1 ms a token. Each of two ranks has half of the requests.
	given := stepsOfTen()
	given.Cluster.Simulator.Ranks, engineOf(given).Cost.Token = 2, time.Millisecond
	result := fitTo(t, tableOf(t, "1,20,1,11,11", "1,20,2,11,11", "1,20,8,14,14", "1,20,16,18,18"), given)
	expectErrors(t, result, 0, 0)
	if result.Measured.MaxRunning != 8 {
		t.Errorf("%d requests run at once on a rank, want 8", result.Measured.MaxRunning)
	}
}

func TestRanksInLockstepAreOneLoadOnOneClock(t *testing.T) {
	var records []metrics.Record
	for i := range 16 {
		r := served(float64(i), 0.01, 0.01)
		r.SessionID, r.RoutedRank = fmt.Sprint(i%4), new(i%2)
		records = append(records, r)
	}
	loads := testenv.Must(FromRun(writeRun(t, "{}", records), true)).Loads
	if len(loads) != 1 || len(loads[0].Observations) != 16 {
		t.Fatalf("the loads are %+v, want one of all requests", loads)
	}
	for _, o := range loads[0].Observations {
		r := loads[0].Requests[o.First]
		second := int((r.Arrival - primingTime) / time.Second)
		if r.Rank != second%2 || second >= 4 && loads[0].Requests[r.After].Arrival != r.Arrival-4*time.Second {
			t.Errorf("the request of second %d is %+v, want it on rank %d after that of its session", second, r, second%2)
		}
	}
	if _, err := FromRun(writeRun(t, "{}", oneASecond(12)), true); err == nil || !strings.Contains(err.Error(), "which data-parallel rank") {
		t.Errorf("records without ranks give %v", err)
	}
}
