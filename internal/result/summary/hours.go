package summary

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/setup"
	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/metrics"
)

const hourS = 3600

// An Hour describes the turns that began during one hour of the steady window, and the tasks that started in it.
type Hour struct {
	// FromS counts from the window's start. LengthS is under an hour at the window's ends, and for a day at a higher speed.
	FromS   float64 `json:"from_s"`
	LengthS float64 `json:"length_s"`
	// UTC is when the hour begins: a time of day under --users, and a date and time for real traffic.
	UTC           string         `json:"utc,omitempty"`
	RequestCount  int            `json:"request_count"`
	ErrorCount    int            `json:"error_count"`
	RetryCount    int            `json:"retry_count,omitempty"`
	TTFT          metrics.Stats  `json:"ttft_stats_s"`
	Latency       metrics.Stats  `json:"latency_stats_s"`
	SLOAttainment *float64       `json:"slo_attainment"`
	Tasks         *metrics.Tasks `json:"tasks"`
}

// Number counts the hours of the steady window from 1.
func (h *Hour) Number() int { return 1 + int(h.FromS/hourS) }

// Name tells the hour by the clock, or else by its Number.
func (h *Hour) Name() string {
	if h.UTC != "" {
		return "the hour from " + h.UTC + " UTC"
	}
	return "hour " + strconv.Itoa(h.Number())
}

// Missed returns the share of the hour's requests or tasks that attained, and words to follow it. Those are "" unless it is below the target.
func (h *Hour) Missed(target float64) (share float64, what string) {
	if h == nil {
		return 1, ""
	}
	if attained := stats.Or(h.SLOAttainment, 1); attained < target {
		return attained, "of " + TurnNoun(h.RetryCount) + "s met the SLO"
	}
	if attained := h.taskAttainment(); attained < target {
		return attained, "of tasks attained"
	}
	return 1, ""
}

// taskAttainment is 1 where the tasks are too few to tell.
func (h *Hour) taskAttainment() float64 {
	if h.Tasks == nil || h.Tasks.JudgedCount < FewestRequests(UsualTarget) {
		return 1
	}
	return stats.Or(h.Tasks.Attainment, 1)
}

// An hourTally keeps less of each request than a metrics.Tally would, since the longest runs are those with hours.
type hourTally struct {
	requests, errors, retries, metSLO int
	ttfts, latencies                  []float64
}

// An hourClock divides a run into hours.
type hourClock struct {
	// zeroUnix is when hour 0 begins, and lengthS how long each lasts in the run.
	zeroUnix, lengthS float64
	// layout spells an hour whose number counts from 1970. It is "" if they count from the steady window's start.
	layout string
}

func clockOf(run *folder.Run) hourClock {
	switch speed := cmp.Or(run.Trace.Transform.Speed, 1); {
	case run.TimeOfDayS != nil:
		return hourClock{stats.Or(run.RunStartUnix, 0) - *run.TimeOfDayS/speed, hourS / speed, "15:04"}
	case run.IsRealTraffic() && stats.Or(run.RunStartUnix, 0) > 0:
		return hourClock{0, hourS, "2006-01-02 15:04"}
	}
	return hourClock{stats.Or(run.WarmupEndUnix, 0), hourS, ""}
}

func (c hourClock) hourAt(unix float64) int {
	const slack = 5e-7 // times are good to a microsecond, and one on the hour must not fall short of it
	return int((unix - c.zeroUnix + slack) / c.lengthS)
}

func (t *Fold) addToHour(r *metrics.Record) {
	if r.Window != metrics.Steady || r.DispatchUnix == nil || t.Run.WarmupEndUnix == nil || cutBySignal(t.Run, r) {
		return
	}
	number := clockOf(t.Run).hourAt(r.TurnStartUnix())
	if t.hours[number] == nil {
		t.hours[number] = new(hourTally)
	}
	hour := t.hours[number]
	hour.requests++
	countIf(&hour.errors, r.Status == metrics.StatusError)
	countIf(&hour.retries, r.Retried)
	countIf(&hour.metSLO, t.Run.Targets.SLO.Met(r))
	if r.Status == metrics.StatusOK && r.TTFTS != nil {
		hour.ttfts = append(hour.ttfts, *r.TurnTTFTS())
	}
	if r.Status == metrics.StatusOK && r.LatencyS != nil {
		hour.latencies = append(hour.latencies, *r.TurnLatencyS())
	}
}

// describeHours returns the hours that have requests, if the steady window lasted two or is a day of --users.
func (t *Fold) describeHours() (hours []Hour) {
	lengthS, clock := t.Windows.Steady.WallClockS, clockOf(t.Run)
	if lengthS < 2*hourS && t.Run.TimeOfDayS == nil {
		return nil
	}
	inWindow := func(number int) float64 {
		return folder.Duration(min(max(0, clock.zeroUnix-t.WarmupEndUnix+float64(number)*clock.lengthS), lengthS)).Seconds()
	}
	tasks := map[int][]metrics.Task{}
	for _, task := range t.SteadyTasks {
		number := clock.hourAt(task.StartUnix)
		tasks[number] = append(tasks[number], task)
	}
	for _, number := range slices.Sorted(maps.Keys(t.hours)) {
		counts := t.hours[number]
		hour := Hour{
			FromS: inWindow(number), LengthS: folder.Duration(inWindow(number+1) - inWindow(number)).Seconds(),
			UTC: time.Unix(int64(number)*hourS, 0).UTC().Format(clock.layout), RequestCount: counts.requests, ErrorCount: counts.errors,
			RetryCount: counts.retries, TTFT: metrics.Describe(counts.ttfts), Latency: metrics.Describe(counts.latencies),
			Tasks: t.windows.SummarizeTasks(tasks[number]),
		}
		t.explainSlowdown(hour.Tasks)
		if t.Run.Targets.HasSLO() {
			hour.SLOAttainment = stats.Ratio(counts.metSLO, counts.requests-counts.retries)
		}
		hours = append(hours, hour)
	}
	return hours
}

// worstHour returns the worst of the Hours that have enough requests to tell, or nil.
func (t *Fold) worstHour() (worst *Hour) {
	var most []float64
	for i := range t.Hours {
		hour := &t.Hours[i]
		if bad := t.hourSeverity(hour); hour.RequestCount-hour.RetryCount >= FewestRequests(UsualTarget) && slices.Compare(bad, most) > 0 {
			worst, most = hour, bad
		}
	}
	return worst
}

// hourSeverity is the severity by requests or by tasks, whichever miss more. It is nil for an hour of which a log has no times.
func (t *Fold) hourSeverity(hour *Hour) []float64 {
	attainment, waits := min(stats.Or(hour.SLOAttainment, 1), hour.taskAttainment()), hour.TTFT
	if t.Windows.Steady.TTFT.Count == 0 {
		waits = hour.Latency
	}
	if waits.Count == 0 && hour.ErrorCount == 0 && attainment == 1 {
		return nil
	}
	return severity(t.Run.Targets, &attainment, waits)
}

// severity ranks the parts of a run by how far they miss the SLO's target, and
// then by TTFT p90. Above the target, attainments differ mostly by stray requests.
func severity(targets setup.Targets, attainment *float64, ttft metrics.Stats) []float64 {
	return []float64{max(0, targets.Attainment-stats.Or(attainment, 1)), stats.Or(ttft.P90, math.Inf(1))}
}
