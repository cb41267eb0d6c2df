package predict

import (
	"slices"

	"github.com/turnload/turnload/internal/model/shape"
)

// The kinds of model whose errors were measured. A model is of the last that applies.
const (
	Dense     = "dense models"
	MoE       = "MoE models with GQA"
	MLA       = "models with MLA"
	Sparse    = "models with sparse attention"
	Recurrent = "models with recurrent layers"
	AnyKind   = "all models"
)

// MeasuredErrors returns how far each published model was from a prediction by the others' constants.
// BenchmarkHeldOut in internal/testing/published measures them.
func MeasuredErrors() []Error {
	return []Error{
		{Kind: Dense, TTFT: Spread{0.19, 0.69}, TPOT: Spread{0.11, 0.29}},
		{Kind: MoE, TTFT: Spread{0.17, 0.72}, TPOT: Spread{0.12, 0.24}},
		{Kind: MLA, TTFT: Spread{0.36, 0.80}, TPOT: Spread{0.12, 0.27}},
		{Kind: Sparse, TTFT: Spread{0.20, 0.80}, TPOT: Spread{0.14, 0.47}},
		{Kind: Recurrent, TTFT: Spread{0.34, 0.88}, TPOT: Spread{0.17, 0.68}},
		{Kind: AnyKind, TTFT: Spread{0.22, 0.77}, TPOT: Spread{0.12, 0.32}},
	}
}

func (d *deployed) kind() string {
	switch {
	case d.has(isRecurrent):
		return Recurrent
	case d.has(isSparse):
		return Sparse
	case d.has(isLatent):
		return MLA
	case d.isMoE():
		return MoE
	}
	return Dense
}

// unmeasured returns what sets the worker apart from all that were measured, or "".
func (d *deployed) unmeasured() string {
	measuredGPUs := []string{"H100", "H200", "B200", "B300", "MI300X", "MI325X", "MI355X"}
	listed, _ := FindGPU(d.GPU.Name)
	switch {
	case listed != d.GPU || !slices.Contains(measuredGPUs, d.GPU.Name):
		return "no measurement covers this GPU"
	case d.has(isCompressed):
		return "no measurement covers compressed attention"
	case !d.GPU.fitsNode(d.expertGPUs):
		return "no measurement covers a worker on several nodes"
	case d.expertGPUs > d.tensorGPUs:
		return "no measurement covers data-parallel ranks that share experts"
	case d.Engine.ContextParallel > 1:
		return "no measurement covers context parallelism"
	case d.mainFormat() == shape.Int4:
		return "no measurement covers int4 weights"
	case d.Engine.Drafts > 0:
		return "no measurement covers speculative decoding at a known acceptance"
	}
	return ""
}

func (d *deployed) measuredError() Error {
	of := func(kind string) Error {
		errors := MeasuredErrors()
		return errors[slices.IndexFunc(errors, func(e Error) bool { return e.Kind == kind })]
	}
	own, unmeasured := of(d.kind()), d.unmeasured()
	if unmeasured == "" {
		return own
	}
	// To know less of a worker must not narrow its error.
	all := of(AnyKind)
	wider := func(a, b Spread) Spread { return Spread{max(a.Median, b.Median), max(a.P90, b.P90)} }
	return Error{Kind: AnyKind, Unmeasured: unmeasured, TTFT: wider(own.TTFT, all.TTFT), TPOT: wider(own.TPOT, all.TPOT)}
}
