package synth

import (
	"context"
	"fmt"
	"strings"

	"github.com/turnload/turnload/internal/ingest/formats"
	"github.com/turnload/turnload/internal/workload"
)

// MaxShapeRequests bounds the trace of a Shape. A run with a duration plays it again and again.
const MaxShapeRequests = 1_000_000

// A Shape stands in for a trace: single requests of one size, which share nothing.
type Shape struct {
	Input  int `json:"input_len" flag:"input-len" range:"1..16777216" arg:"tokens" help:"in place of a trace, send single requests of so many prompt tokens (also --isl)"`
	Output int `json:"output_len" flag:"output-len" range:"1..16777216" arg:"tokens" help:"and so many reply tokens (also --osl)"`
}

// Trace returns so many requests of the shape, and at least one.
func (s Shape) Trace(ctx context.Context, requests int) (*workload.Trace, error) {
	var text strings.Builder
	for id := range max(1, requests) {
		fmt.Fprintf(&text, `{"chat_id":%d,"parent_chat_id":-1,"timestamp":0,"input_length":%d,"output_length":%d}`+"\n", id+1, s.Input, s.Output)
	}
	name := fmt.Sprintf("%d tokens in and %d out", s.Input, s.Output)
	return formats.Read(ctx, name, strings.NewReader(text.String()), formats.Options{})
}
