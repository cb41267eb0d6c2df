package virtual

import (
	"bytes"
	"encoding/json"
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/load/session"
	"github.com/turnload/turnload/internal/model/cluster"
	"github.com/turnload/turnload/internal/schema"
	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/internal/workload"
	"github.com/turnload/turnload/trace"
)

// A shot is a session of one request. It shares no prefix, unless it has hash ids, which cover 512 tokens each.
type shot struct {
	atMs, input, output int
	hashIDs             string
}

func shots(t *testing.T, all ...shot) iter.Seq[workload.Arrival] {
	var lines strings.Builder
	for i, s := range all {
		fmt.Fprintf(&lines, `{"chat_id":%d,"parent_chat_id":-1,"timestamp":%v,"input_length":%d,"output_length":%d,"hash_ids":[%s]}`+"\n",
			i, float64(s.atMs)/1000, s.input, s.output, s.hashIDs)
	}
	return arrivalsOf(testenv.Must(trace.Read(t.Context(), "shots", strings.NewReader(lines.String()), trace.Options{})))
}

// loadAfter returns what the router takes the first worker's load to be, so long after it
// was sent a prompt of 1,000 tokens. That takes two steps of 10 ms, and its reply four more.
func loadAfter(t *testing.T, config cluster.Config, ms int) schema.Load {
	dir := t.TempDir()
	play(t, config, Options{Dir: dir, FullLogs: true}, session.Player{}, shots(t, shot{input: 1000, output: 5}, shot{atMs: ms, input: 7, output: 1}))
	for line := range bytes.Lines(testenv.Must(os.ReadFile(filepath.Join(dir, "breakdown.jsonl")))) {
		var row struct {
			InputLength int           `json:"input_length"`
			Candidates  []schema.Load `json:"candidates"`
		}
		if err := json.Unmarshal(line, &row); err != nil {
			t.Fatal(err)
		}
		if row.InputLength == 7 {
			return row.Candidates[0]
		}
	}
	t.Fatal("the breakdown lacks the second request")
	return schema.Load{}
}

func TestTheRouterFollowsARequestToItsFirstTokenAndItsEnd(t *testing.T) {
	for ms, want := range map[int]schema.Load{
		15: {NumRequests: 1, OngoingTokens: 1000, PendingPrefillTokens: 1000},
		25: {NumRequests: 1, OngoingTokens: 1000},
		55: {NumRequests: 1, OngoingTokens: 1000},
		65: {},
	} {
		if got := loadAfter(t, testConfig(), ms); got != want {
			t.Errorf("after %d ms the load is %+v, want %+v", ms, got, want)
		}
	}
}

func TestAPrefillWorkerHasNoLoadOnceItHasAnswered(t *testing.T) {
	config := testConfig()
	split(&config)
	for ms, want := range map[int]schema.Load{15: {NumRequests: 1, OngoingTokens: 1000, PendingPrefillTokens: 1000}, 25: {}} {
		if got := loadAfter(t, config, ms); got != want {
			t.Errorf("after %d ms the load is %+v, want %+v", ms, got, want)
		}
	}
}
