package setup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"

	"github.com/turnload/turnload/internal/ingest/formats"
	"github.com/turnload/turnload/internal/ingest/synth"
	"github.com/turnload/turnload/internal/workload"
)

// Trace says where a run's sessions come from.
type Trace struct {
	Path      string             `json:"path,omitempty" part:"load" only:"srr" flag:"trace" arg:"path" path:"true" nonempty:"true" help:"path of a trace: a file, a folder or - (default: the built-in workload)"`
	Transform workload.Transform `json:"transform"`
	Shape     synth.Shape        `json:"shape,omitzero"`
	// AnyBlockSize is moved by Resolve to the field that it stands for.
	AnyBlockSize int             `json:"-" flag:"block-size" arg:"tokens" help:"short for --trace-block-size or, without a trace, for --engine-block-size"`
	Reading      formats.Options `json:"reading,omitzero" part:"reading"`

	// These identify what is played, after the transform. UseTrace fills them in.
	Name      string  `json:"name"`
	Digest    string  `json:"digest"`
	Format    string  `json:"format"`
	BlockSize int     `json:"block_size"`
	Sessions  int     `json:"sessions"`
	Requests  int     `json:"requests"`
	SpanS     float64 `json:"span_s"`
}

func (s *Setup) isShaped() bool { return s.IsGiven("input-len", "output-len") }

func (s *Setup) resolveTrace() error {
	if s.IsGiven("max-think") && s.Trace.Transform.MaxThink == 0 {
		s.Trace.Transform.ThinkScale = new(0.0) // to a Transform, 0 is no cap
	}
	replay := s.Command == Replay
	if !s.isShaped() {
		return refuseIf(replay && !s.IsGiven("trace", "concurrency"), "name a trace, or give --concurrency to play the built-in workload")
	}
	ofTrace := s.firstGiven("from", "to", "copies", "only-model")
	return errors.Join(
		refuseIf(s.IsGiven("input-len") != s.IsGiven("output-len"), "give both --input-len and --output-len"),
		refuseIf(s.IsGiven("trace"), "--input-len and --output-len stand in for a trace; give one or the other"),
		refuseIf(ofTrace != "", "--input-len and --output-len stand in for a trace, so --%s does not apply", ofTrace),
		refuseIf(replay && s.Concurrency == 0, "--input-len and --output-len give no times; add --concurrency, or use 'turnload srr --rate'"),
		refuseIf(s.Trace.Transform.Sessions > synth.MaxShapeRequests,
			"with --input-len, --sessions must be at most %d; --duration has no such limit", synth.MaxShapeRequests),
	)
}

// resolveBlockSize decides what --block-size means. To vLLM and 'turnload sim' it
// is the engine's block, to 'turnload proxy' the router's, and to the trace
// commands a hash id's. A run has all three, and refuses to guess where other
// flags count in blocks.
func (s *Setup) resolveBlockSize() error {
	hasTrace, simulated := s.IsGiven("trace"), !s.IsGiven("endpoint", "worker", "prefill", "decode")
	inEngineBlocks := s.firstGiven("num-gpu-blocks-override", "kv-store-blocks", "hybrid", "speculative", "decode-context-parallel-size")
	const ambiguous = "beside --%s, --block-size could be the %s's or the trace's: give --%s or --trace-block-size"
	meant := "trace-block-size"
	switch {
	case s.IsGiven("trace-block-size") && !hasTrace:
		return errors.New("--trace-block-size says how to read a trace, and there is none")
	case !s.IsGiven("block-size"):
		return nil
	case s.IsGiven("trace-block-size"):
		return errors.New("beside --trace-block-size, give the simulator's block as --engine-block-size, not as --block-size")
	case s.IsGiven("shadow-blocks") && !s.IsGiven("shadow-block-size"):
		return fmt.Errorf(ambiguous, "shadow-blocks", "proxy", "shadow-block-size")
	case !hasTrace && (!simulated || s.IsGiven(engineBlockSize)):
		return errors.New("--block-size would say how to read a trace, and there is none; the proxy's is --shadow-block-size")
	case !hasTrace:
		meant = engineBlockSize
	case simulated && !s.IsGiven(engineBlockSize) && inEngineBlocks != "":
		return fmt.Errorf(ambiguous, inEngineBlocks, "engine", engineBlockSize)
	}
	return s.moveBlockSize(meant)
}

func (s *Setup) moveBlockSize(key string) error {
	text := fmt.Sprint(s.Trace.AnyBlockSize)
	s.Unset("block-size")
	if err := fieldOf(key).check("block-size", text); err != nil {
		return err
	}
	return s.Set(key, text)
}

// OpenTrace loads the trace that a set-up names, or makes the one that stands in for it.
func (s *Setup) OpenTrace(ctx context.Context) (*workload.Trace, error) {
	switch {
	case s.isShaped():
		return s.Trace.Shape.Trace(ctx, s.shapeRequests())
	case s.Trace.Path == "" && s.Command != Reading:
		return synth.BuiltIn()
	}
	return formats.Open(ctx, s.Trace.Path, s.Trace.Reading)
}

func (s *Setup) shapeRequests() int {
	return cmp.Or(s.Trace.Transform.Sessions, min(10*s.Concurrency, synth.MaxShapeRequests))
}

// OpensAs reports whether OpenTrace gives two set-ups the same trace.
func (s *Setup) OpensAs(other *Setup) bool {
	a, b := &s.Trace, &other.Trace
	return a.Path == b.Path && reflect.DeepEqual(a.Reading, b.Reading) && a.Shape == b.Shape && s.shapeRequests() == other.shapeRequests()
}

// EditsAs reports whether Edit makes the same of one trace for two set-ups.
func (s *Setup) EditsAs(other *Setup) bool {
	return reflect.DeepEqual(s.Span, other.Span) && reflect.DeepEqual(s.Trace.Transform, other.Trace.Transform) &&
		s.cutsSessions() == other.cutsSessions() && (!s.playsDay() || s.Seed == other.Seed)
}

// cutsSessions reports a replay at recorded times. Other runs draw whole sessions.
func (s *Setup) cutsSessions() bool { return s.Command == Replay && s.Concurrency == 0 }

// Edit returns what is played of the trace from OpenTrace: its part, transformed and copied. It sets UsersDay.
func (s *Setup) Edit(whole *workload.Trace) (*workload.Trace, error) {
	t, err := whole.OnlyModels(s.OnlyModels)
	switch {
	case err != nil:
	case s.Users > 0:
		t, err = s.editForUsers(whole, t)
	default:
		t, err = s.Within(whole, t).Cut(t, s.cutsSessions())
	}
	if err == nil && s.TraceUsers > 0 && !s.playsDay() {
		t = new(*t)
		t.People = s.TraceUsers
	}
	if err == nil && s.Command != Reading {
		t, err = s.Trace.Transform.Apply(t)
	}
	if err != nil {
		return nil, err
	}
	return t.Copies(s.Copies)
}

// UseTrace completes a set-up with the trace from Edit.
func (s *Setup) UseTrace(t *workload.Trace) {
	totals := t.Totals()
	s.Trace.Name, s.Trace.Digest, s.Trace.Format, s.Trace.BlockSize = t.Name, t.Digest, t.Format, t.BlockSize
	s.Trace.Sessions, s.Trace.Requests, s.Trace.SpanS = totals.Sessions, totals.Requests, totals.Span.Seconds()
	s.FromS, s.ToS = t.From.Seconds(), t.To.Seconds()
	s.useUsersDay(t)
	s.growPool(t)
	if s.Virtual {
		// A prompt beyond the engine's own limit may never fit its pool, and would hold up all behind it.
		limit := s.Cluster.Simulator.MaxModelLen
		s.MaxContext = min(cmp.Or(s.MaxContext, limit), limit)
	}
}
