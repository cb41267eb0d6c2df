package wire_test

import (
	"bytes"
	"fmt"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/internal/wire/openai"
)

func shapes() []string {
	return []string{
		`{"id":"%s","object":"text_completion","created":17%s,"model":"m","choices":[{"index":0,"text":"%s","logprobs":null,"finish_reason":null,"prompt_token_ids":null,"token_ids":[%s]}],"usage":null}`,
		`{"id": "%s", "created": %s, "choices": [{"delta": {"content": "%s"}, "token_ids": [%s], "finish_reason": null}]}`,
		`{"id":"%s","n":%s,"choices":[{"text":"%s","finish_reason":""}],"usage":{"x":%s}}`,
		`{"meta":{"text":"%s","token_ids":[%s]},"choices":[{"text":"%s","token_ids":[%s]}]}`,
		`{"meta":{"text":"%s"},"created":%s,"choices":[{"delta":{"refusal":"%s"},"token_ids":[%s]}]}`,
		`{"choices":[{"text":"%s","token_ids":[%s],"delta":{"reasoning":"%s"}}],"usage":{"completion_tokens":%s}}`,
		`{"choices":[{"finish_reason":"%s","token_ids":[%s],"text":"%s","prompt_token_ids":[%s]}]}`,
	}
}

// Whatever a decoder has learned, it must say what one that only parses says.
func TestAPatternChangesNoEvent(t *testing.T) {
	texts := rapid.SampledFrom([]string{"a", "a", " b", "é", "", `\n`, `\"`, `x","error":"boom`, `"`, `\`})
	numbers := rapid.SampledFrom([]string{"7", "7", "31999", "0", "", "-1", "1.5", "1,2", "4294967297", "1e2"})
	rapid.Check(t, func(t *rapid.T) {
		var learning, parsing wire.Decoder
		var got, want wire.Event
		shape := rapid.SampledFrom(shapes()).Draw(t, "shape")
		for range 12 {
			data := fmt.Appendf(nil, shape, texts.Draw(t, "a"), numbers.Draw(t, "b"), texts.Draw(t, "c"), numbers.Draw(t, "d"))
			gotErr, wantErr := learning.Decode(openai.Chat{}, bytes.Clone(data), &got), parsing.Parse(openai.Chat{}, bytes.Clone(data), &want)
			got.ID, want.ID = nil, nil
			if fmt.Sprint(got, gotErr) != fmt.Sprint(want, wantErr) {
				t.Fatalf("%s\n got %+v, %v\nwant %+v, %v", data, got, gotErr, want, wantErr)
			}
		}
	})
}

func TestPlainEventsAreNotParsed(t *testing.T) {
	for _, shape := range shapes()[:2] {
		var d wire.Decoder
		var e wire.Event
		for i := range 100 {
			n := fmt.Sprint(i)
			if err := d.Decode(openai.Chat{}, fmt.Appendf(nil, shape, "cmpl-"+n, n, "t"+n, n), &e); err != nil || string(e.Text) != "t"+n || e.IDs[0] != uint32(i) {
				t.Fatalf("event %d: %+v, %v", i, e, err)
			}
		}
		if d.Parsed() != 1 {
			t.Errorf("%d of 100 events were parsed", d.Parsed())
		}
	}
}

// BenchmarkDecode reports what the pattern saves on one of vLLM's token events.
// Set it against the µs/token of BenchmarkStreams in internal/testing/bench.
func BenchmarkDecode(b *testing.B) {
	data := fmt.Appendf(nil, shapes()[0], "cmpl-1a2b3c4d-12:3:4:2", "98278986", " word", "12345")
	var d wire.Decoder
	var e wire.Event
	const batch = 100
	timed := func(decode func(wire.API, []byte, *wire.Event) error) time.Duration {
		start := time.Now()
		for range batch {
			if err := decode(openai.Completions{}, data, &e); err != nil {
				b.Fatal(err)
			}
		}
		return time.Since(start)
	}
	var matching, parsing time.Duration
	for b.Loop() {
		matching += timed(d.Decode)
		parsing += timed(d.Parse)
	}
	b.ReportMetric(float64(matching)/float64(parsing), "x-parsing")
	b.ReportMetric(float64(parsing-matching)/1000/float64(batch*b.N), "µs-saved/token")
}
