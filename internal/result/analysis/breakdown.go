package analysis

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/turnload/turnload/internal/files"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/schema"
	"github.com/turnload/turnload/internal/wire"
)

func validatePlacement(row *schema.Placement) error {
	if row.RequestID == "" {
		return errors.New("no request_id")
	}
	return nil
}

func (a *analyzer) joinBreakdown(given string) error {
	path := given
	for _, extension := range []string{"", ".zst", ".gz"} {
		if own := a.Path(folder.BreakdownFile + extension); path == "" && files.Exists(own) {
			path = own
		}
	}
	if path == "" {
		return nil
	}
	log := &Log{}
	a.readThisRun(log, func(within span) bool { return a.readBreakdown(path, log, within) })
	if given != "" && log.Rows+log.OutsideRun == 0 && log.Unreadable > 0 {
		return errors.New("--breakdown: " + log.FirstError)
	}
	a.endBreakdown(log)
	return nil
}

func (a *analyzer) endBreakdown(log *Log) {
	log.countUncovered(a.Requests, func(r *Request) bool { return r.inBreakdown })
	a.Logs.Breakdown = log
}

func (a *analyzer) readBreakdown(path string, log *Log, within span) (namesOurRequests bool) {
	byID, run := a.index(), a.span()
	for row := range rows(path, log, validatePlacement) {
		r := byID[row.RequestID]
		decided, err := row.DecidedAt.Float64()
		if err != nil || decided <= 0 {
			decided = run.from // a row that does not say is taken to be of the run
		}
		switch {
		case !log.keeps(within, decided, 0, 0):
			namesOurRequests = namesOurRequests || r != nil
		case r != nil:
			a.joinRow(r, row)
		case run.holds(decided) && !wire.IsSizing(row.RequestID):
			log.Unjoined++
		}
	}
	return namesOurRequests
}

func (a *analyzer) joinRow(r *Request, row *schema.Placement) {
	r.inBreakdown, a.LoggedPolicy = true, row.Policy
	index := countIn(row.ChosenIndex)
	if row.ChosenURL == "" && index >= 0 && r.Worker == None {
		row.ChosenURL = fmt.Sprintf("worker %d", index)
	}
	if row.ChosenURL != "" {
		r.Worker = a.worker(row.ChosenURL, countIn(row.ChosenRank))
		a.serverAt[index] = row.ChosenURL
	}
	for _, down := range row.Down {
		a.downAtProxy[down.URL] = append(a.downAtProxy[down.URL], r.Dispatch)
	}
	if row.PrefillURL == "" {
		return
	}
	a.Disaggregated = true
	if row.DecodeURL != "" {
		r.decodeWorker = a.worker(row.DecodeURL, countIn(row.DecodeRank))
		a.serverAt[countIn(row.DecodeIndex)] = row.DecodeURL
	}
	if done, err := row.PrefillDoneAt.Float64(); err == nil {
		r.engine.prefillDone = float32(a.Since(done) - r.Dispatch)
	}
	if cached := countIn(row.PrefillCachedTokens); cached != None {
		a.prefillHits, r.prefillCached = true, min(r.Input, cached)
	}
}

// countIn reads a count however it is spelled, as 3, 3.0 or "3". It is None where there is none.
func countIn[T ~string](number T) int32 {
	value, err := strconv.ParseFloat(string(number), 64)
	if err != nil || value < 0 {
		return None
	}
	return int32(min(value, maxTokens))
}
