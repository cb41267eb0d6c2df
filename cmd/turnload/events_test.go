package main

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"slices"
	"testing"

	"github.com/turnload/turnload/internal/files"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/schema"
	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/internal/testing/testenv"
)

// Each event is two seconds from any change in a request, so a busy host does not change what it hits.
func TestLongEventsDoTheSameInVirtualTimeAndOverHTTP(t *testing.T) {
	testenv.Long(t)
	// The second turn has its prefill from 2 s to 6 s, and its reply until 10 s.
	trace := testenv.Lines(t,
		`{"chat_id":0,"parent_chat_id":-1,"timestamp":0,"input_length":512,"output_length":1,"hash_ids":[1]}`,
		`{"chat_id":1,"parent_chat_id":0,"timestamp":2,"input_length":4608,"output_length":80,"hash_ids":[1,2,3,4,5,6,7,8,9]}`,
		`{"chat_id":2,"parent_chat_id":1,"timestamp":20,"input_length":5120,"output_length":1,"hash_ids":[1,2,3,4,5,6,7,8,9,10]}`)
	load := "replay " + trace + " --dispatch timestamp --no-feed-replies --salt same --retries 1 --step-time 50ms --token-time 1ms "
	const pools = "--prefill-workers 2 --decode-workers 2 --prefill-routing sticky "
	runs := make(map[string][2]*process)
	for _, flags := range []string{
		"--workers 2 --policy sticky --data-parallel-size 2 --kv-offloading-size 8 --event 8s:kill --startup 4s",
		"--workers 1 --event 0s:add --event 4s:lose --startup 2s",
		"--workers 2 --policy sticky --event 4s:rolling --startup 2s",
		pools + "--event 4s:kill:prefill --startup 0s",
		pools + "--event 4s:lose:decode",
		pools + "--connector mooncake --event 4s:kill:decode --startup 0s",
		pools + "--connector mooncake --event 4s:lose:2:prefill --event 3s:add:prefill --startup 8s",
	} {
		runs[flags] = [2]*process{command(t, "", load+flags).start(), command(t, "", load+flags+" --virtual").start()}
	}
	for flags, pair := range runs {
		overHTTP, virtual := pair[0].story(), pair[1].story()
		if t.Logf("%s: %q", flags, virtual); !slices.Equal(overHTTP, virtual) {
			t.Errorf("%s: over HTTP it is %q", flags, overHTTP)
		}
	}
}

// story waits for a run, and returns without their times what became of each attempt and each worker, and how many were scraped.
func (p *process) story() (lines []string) {
	p.exits(0)
	records, run := p.records(), testenv.Must(folder.Open(p.dir))
	for _, id := range slices.Sorted(maps.Keys(records)) {
		r := records[id]
		lines = append(lines, fmt.Sprint(id, " ", stats.Or(r.ErrorKind, "ok"), " ", stats.Or(r.CachedTokens, 0)))
	}
	changes, _, err := run.EventRows()
	if err != nil || len(changes) == 0 {
		p.t.Fatal("the run has no events:", err)
	}
	for _, row := range changes {
		if row.Change == schema.Ready {
			row.Requests = 0 // without a startup time, those that were cut may not have ended yet
		}
		lines = append(lines, fmt.Sprint(row.Role, row.Index, " ", row.Change, " ", row.Requests))
	}
	scraped := make(map[string]bool)
	for row, err := range files.ReadJSONLines[schema.ScrapeRow](bytes.NewReader(testenv.Must(os.ReadFile(run.Path(folder.ScrapesFile)))), nil) {
		if err == nil && !row.Down {
			scraped[row.Role+row.URL] = true
		}
	}
	return append(lines, fmt.Sprint(len(scraped), " scraped"))
}
