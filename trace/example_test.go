package trace_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"

	"github.com/turnload/turnload/trace"
)

func ExampleOpen() {
	t, err := trace.Open("../testdata/traces/bailian.jsonl", trace.Options{})
	if err != nil {
		log.Fatal(err)
	}
	stats := t.Stats()
	fmt.Printf("%s: %d requests, ideal hit ratio %.2f\n", stats.Format, stats.Requests, *stats.IdealHitRatio)
	// Output: native: 5 requests, ideal hit ratio 0.39
}

func ExampleRead() {
	const rows = `{"timestamp": 0, "input_length": 700, "output_length": 20}
{"timestamp": 1500, "input_length": 900, "output_length": 30}`
	t, err := trace.Read(context.Background(), "two rows", strings.NewReader(rows), trace.Options{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(t.Size().Requests, "requests,", t.Size().InputTokens, "input tokens")
	// Output: 2 requests, 1600 input tokens
}

func ExampleSession_Turns() {
	t, err := trace.Open("../testdata/traces/dynamo.jsonl", trace.Options{})
	if err != nil {
		log.Fatal(err)
	}
	for session := range t.Sessions() {
		fmt.Println(session.ID(), "starts at", session.Start())
		for _, turn := range session.Turns() {
			fmt.Printf("  %v: %d in, %d out\n", turn.Start, turn.InputTokens, turn.OutputTokens)
		}
		for subagent := range session.Subagents() {
			fmt.Println("  launches", subagent.ID(), "at", subagent.Start())
		}
	}
	// Output:
	// root starts at 0s
	//   0s: 20 in, 4 out
	//   3.1s: 40 in, 6 out
	//   launches scout at 1s
}

func ExampleCap() {
	folder, err := os.MkdirTemp("", "cap")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(folder)
	capped := filepath.Join(folder, "capped.jsonl.zst")
	result, err := trace.Cap(context.Background(), capped, "../testdata/traces/bailian.jsonl", 2, trace.Options{})
	fmt.Println(result.Before.Requests, result.After.Requests, err)
	// Output: 5 4 <nil>
}

func ExampleTransform_Apply() {
	t, err := trace.Synthesize(trace.SynthOptions{Seed: 42})
	if err != nil {
		log.Fatal(err)
	}
	small, err := trace.Transform{Sessions: 3, Shrink: 8}.Apply(t)
	if err != nil {
		log.Fatal(err)
	}
	for session := range small.Sessions() {
		fmt.Println(session.ID())
	}
	// Output:
	// s1
	// s2
	// s3
}
