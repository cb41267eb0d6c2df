package trace_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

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
