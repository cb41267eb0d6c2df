package setup

import "github.com/turnload/turnload/metrics"

// Targets are what the user asks a run to meet.
type Targets struct {
	SLO        metrics.SLO `json:"slo"`
	Attainment float64     `json:"slo_target" flag:"slo-target" arg:"share" range:"0..1" match:"shards" help:"share of the steady window's requests that must meet the SLO"`
	Require    []string    `json:"require" flag:"require" arg:"condition" match:"shards" help:"condition on the steady summary or the analysis, such as 'ttft_stats_s.p90<2'; repeatable"`
	FailOn     []string    `json:"fail_on" flag:"fail-on" arg:"code" list:"comma" match:"shards" help:"code of a warning that must not appear; repeatable"`
}

// HasSLO reports whether any latency limit is set.
func (t Targets) HasSLO() bool { return t.SLO != (metrics.SLO{}) }

// taggedSLO holds the tags of metrics.SLO, which is public and should not show them.
type taggedSLO struct {
	TTFTS       float64 `flag:"slo-ttft" unit:"s" range:"1us..8760h" match:"shards" help:"a request must get its first token within this time"`
	PrefillRate float64 `flag:"slo-prefill-rate" arg:"tokens/s" range:"0.001..1e12" match:"shards" help:"add to that the prompt's length over this rate"`
	TPOTS       float64 `flag:"slo-tpot" unit:"s" range:"1us..8760h" match:"shards" help:"a request's mean time between tokens must be within this"`
	LatencyS    float64 `flag:"slo-latency" unit:"s" range:"1us..8760h" match:"shards" help:"a request must finish within this time"`
}

var _ = metrics.SLO(taggedSLO{}) // the two have the same fields
