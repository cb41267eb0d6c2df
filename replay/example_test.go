package replay_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/turnload/turnload/metrics"
	"github.com/turnload/turnload/replay"
	"github.com/turnload/turnload/trace"
)

func ExamplePlayer_Run() {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `data: {"choices":[{"text":"a","token_ids":[7],"finish_reason":"length"}]}`+"\n\n")
	}))
	defer server.Close()

	workload, err := trace.Synthesize(trace.SynthOptions{Seed: 3})
	if err != nil {
		log.Fatal(err)
	}
	// One session of two turns back to back, with replies of one token.
	workload, err = trace.Transform{Sessions: 1, MaxTurns: 2, MaxOutput: 1, ThinkScale: new(0.0)}.Apply(workload)
	if err != nil {
		log.Fatal(err)
	}

	player := replay.Player{Target: replay.Target{Endpoints: []string{server.URL}}}
	err = player.Run(context.Background(), replay.Recorded(workload), func(r metrics.Record) error {
		fmt.Printf("turn %d: %s, previous reply fed back: %v\n", r.TurnID, r.Status, r.ReplyFed)
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output:
	// turn 1: ok, previous reply fed back: false
	// turn 2: ok, previous reply fed back: true
}
