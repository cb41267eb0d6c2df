package report

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/turnload/turnload/internal/result/analysis"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/result/verdict"
	"github.com/turnload/turnload/internal/setup"
	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/internal/testing/testrun"
	"github.com/turnload/turnload/internal/units"
	"github.com/turnload/turnload/metrics"
)

// hourly returns a run of so many hours from 09:30 on a Monday. Each clock hour has 30 tasks of one request, and one more than the last.
func hourly(t *testing.T, hours int, command setup.Command, edit func(hour int, r *metrics.Record)) runView {
	start := time.Date(2026, 12, 7, 9, 30, 0, 0, time.UTC)
	var records []metrics.Record
	for hour := range hours {
		for i := range 30 + hour {
			at := units.Unix(start) + float64(3600*hour+i)
			r := metrics.Record{
				ArrivalIndex: len(records), Window: metrics.Steady, Status: metrics.StatusOK, DueUnix: at, DispatchUnix: &at, FinishUnix: new(at + 1),
				TTFTS: new(0.1), LatencyS: new(1.0), Task: &metrics.TaskStep{Number: 1, First: true, Last: true, PlayedS: 1, RecordedS: 1, WholeS: 1},
			}
			edit(hour, &r)
			records = append(records, r)
		}
	}
	run := testrun.New(t, float64(3600*hours), records, func(m *folder.Manifest) {
		m.Command, m.Targets.TaskSlowdown = command, 2
		m.Start(start)
		m.Ending.Unix = *m.SteadyEndUnix
	})
	return runView{testenv.Must(verdict.Read(run, analysis.Inputs{}))}
}

func firstColumn(t *table) (texts []string) {
	for _, row := range t.Rows {
		texts = append(texts, row[0].Text)
	}
	return texts
}

func TestTheWorstHourMayBeThatOfTheSlowestTasks(t *testing.T) {
	r := hourly(t, 3, setup.SRR, func(hour int, r *metrics.Record) {
		switch {
		case hour == 0:
			r.TTFTS = new(0.9)
		case hour == 1 && r.ArrivalIndex%2 == 0:
			r.Task.PlayedS = 3
		case hour == 2 && r.ArrivalIndex == 70:
			testrun.Fail(r, "down")
		}
	})
	var got []string
	for _, h := range r.Summary.Hours {
		got = append(got, fmt.Sprint(h.FromS, h.LengthS, h.RequestCount, h.ErrorCount, h.Tasks.Count, " ", percent(h.Tasks.Attainment)))
	}
	if want := []string{"0 3600 30 0 30 100.0%", "3600 3600 31 0 31 48.4%", "7200 3600 32 1 32 96.9%"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if got := firstColumn(r.hoursTable()); !slices.Equal(got, []string{"1", "2 (worst)", "3"}) {
		t.Errorf("the table has %q", got)
	}
}

func TestDaysOfRealTrafficShowTheBusiestHoursAndTheWorst(t *testing.T) {
	r := hourly(t, 50, setup.Report, func(hour int, r *metrics.Record) {
		if r.TTFTS = nil; hour == 3 {
			r.LatencyS = new(1.5)
		}
	})
	if hours := r.Summary.Hours; len(hours) != 50 || hours[0].LengthS != 1800 || hours[1].FromS != 1800 || hours[1].UTC != "2026-12-07 10:00" {
		t.Errorf("of %d hours, the first are %+v", len(hours), hours[:2])
	}
	table := r.hoursTable()
	if got := firstColumn(table); len(got) != 11 || got[0] != "2026-12-07 12:00 (worst)" || got[1] != "2026-12-09 01:00" || table.Head[3] != "latency p90" {
		t.Errorf("the table has %q and %q", table.Head, got)
	}
	// 09:00 comes in hours 0, 24 and 48.
	if nine := r.hoursPanels()[1].Bars[9]; nine.Label != "09:00" || nine.Value != "162" {
		t.Errorf("got %+v", nine)
	}
}
