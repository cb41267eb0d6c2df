package formats

import (
	"cmp"
	"slices"
	"time"

	"github.com/turnload/turnload/internal/ingest/traffic"
	"github.com/turnload/turnload/internal/wire"
)

// A liteLLMRow is a request, and what tells it from others. No field does so alone:
// a server may give all replies one id, and two requests may agree in all but their ids.
type liteLLMRow struct {
	*traffic.Call
	liteLLMUser
	// id is the server's, and callID LiteLLM's own. Each may be 0, as may apiKey.
	id, callID, apiKey traffic.Name
	// chat marks the route into which LiteLLM translates the others.
	chat bool
	// paired marks a row that has been merged with its translation.
	paired bool
}

func newLiteLLMRow(c *traffic.Call, rec *record, kind callType) liteLLMRow {
	name := func(keys ...string) traffic.Name { return traffic.NameOf(textOf(rec.lookup(rec.firstKey(keys...)))) }
	return liteLLMRow{Call: c, id: name("request_id", "id"), callID: name("litellm_call_id"), apiKey: name("api_key"), chat: kind.has("completion")}
}

// maxLookBack bounds the search among requests that look alike.
const maxLookBack = 256

// mergeRepeatedRows merges the rows that were written or exported twice, and returns how many go.
func mergeRepeatedRows(rows []liteLLMRow) int {
	// The database keeps milliseconds, and a logging payload microseconds.
	const rounding = time.Millisecond
	differ := func(a, b traffic.Name) bool { return a != 0 && b != 0 && a != b }
	ambiguous := ambiguousIDs(rows)
	return mergeAlike(rows, rounding, func(r liteLLMRow) traffic.Name { return r.id }, func(kept, other *liteLLMRow) bool {
		if ambiguous[kept.id] && *kept.At.File == *other.At.File {
			return false
		}
		return !differ(kept.callID, other.callID) && !differ(kept.Session, other.Session) && !differ(kept.apiKey, other.apiKey)
	})
}

// ambiguousIDs returns the ids under which equal rows of one file are separate requests:
// the missing id, and any that several requests share in a log of whole seconds.
func ambiguousIDs(rows []liteLLMRow) map[traffic.Name]bool {
	ambiguous, starts := map[traffic.Name]bool{0: true}, map[traffic.Name]time.Duration{}
	for _, r := range rows {
		if r.Start%time.Second != 0 || max(0, r.Service)%time.Second != 0 {
			continue
		}
		if start, seen := starts[r.id]; seen && start != r.Start {
			ambiguous[r.id] = true
		}
		starts[r.id] = r.Start
	}
	return ambiguous
}

// mergeBridgedRows merges the two rows that some versions write for a request
// which they translate between APIs, and returns how many go.
func mergeBridgedRows(rows []liteLLMRow) int {
	const translation = 500 * time.Millisecond
	return mergeAlike(rows, translation, func(r liteLLMRow) traffic.Name { return r.apiKey }, func(kept, other *liteLLMRow) bool {
		if kept.chat == other.chat || kept.paired || kept.Input == wire.Unreported {
			return false
		}
		kept.paired = true
		return true
	})
}

// mergeAlike merges each row into an earlier one that has its model, counts and
// key, that starts and ends within slack of it, and that same accepts.
func mergeAlike(rows []liteLLMRow, slack time.Duration, key func(liteLLMRow) traffic.Name, same func(kept, other *liteLLMRow) bool) (merged int) {
	compare := func(a, b liteLLMRow) int {
		return cmp.Or(cmp.Compare(a.Model, b.Model), a.Input-b.Input, a.Output-b.Output, cmp.Compare(key(a), key(b)))
	}
	slices.SortFunc(rows, func(a, b liteLLMRow) int {
		return cmp.Or(compare(a, b), cmp.Compare(a.Start, b.Start), a.Number-b.Number)
	})
	for i := range rows {
		row := &rows[i]
		for j := i - 1; j >= max(0, i-maxLookBack) && !row.Dropped; j-- {
			kept := &rows[j]
			if compare(*kept, *row) != 0 || row.Start-kept.Start > slack {
				break
			}
			endsAlike := min(kept.Service, row.Service) < 0 || (kept.End()-row.End()).Abs() <= slack
			if !kept.Dropped && endsAlike && same(kept, row) {
				kept.Merge(row.Call)
				merged++
			}
		}
	}
	return merged
}
