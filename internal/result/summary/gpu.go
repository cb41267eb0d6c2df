package summary

import "github.com/turnload/turnload/internal/result/folder"

// PerGPU is the steady window's load over the GPUs that the user says served it.
type PerGPU struct {
	GPUs              int      `json:"gpus"`
	LiveSessions      *float64 `json:"mean_live_sessions"`
	RequestsPerS      *float64 `json:"requests_per_s"`
	InputTokensPerS   *float64 `json:"input_tokens_per_s"`
	OutputTokensPerS  *float64 `json:"output_tokens_per_s"`
	GoodputTokensPerS *float64 `json:"goodput_tokens_per_s"`
}

// perGPU returns nil without --gpus, and for a part of a run's shards, whose GPUs served the other parts too.
func perGPU(run *folder.Run, s *Figures) *PerGPU {
	gpus, steady := run.Settings.GPUs, &s.Windows.Steady
	if gpus == 0 || run.Share() < 1 {
		return nil
	}
	each := func(all *float64) *float64 {
		if all == nil {
			return nil
		}
		return new(*all / float64(gpus))
	}
	return &PerGPU{
		GPUs: gpus, LiveSessions: each(s.MeanLiveSessions), RequestsPerS: each(steady.RequestsPerS),
		InputTokensPerS: each(steady.InputTokensPerS), OutputTokensPerS: each(steady.OutputTokensPerS), GoodputTokensPerS: each(steady.GoodputTokensPerS),
	}
}
