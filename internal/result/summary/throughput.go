package summary

// Throughput is the load that the steady window carried.
type Throughput struct {
	LiveSessions      *float64 `json:"mean_live_sessions"`
	RequestsPerS      *float64 `json:"requests_per_s"`
	InputTokensPerS   *float64 `json:"input_tokens_per_s"`
	OutputTokensPerS  *float64 `json:"output_tokens_per_s"`
	GoodputTokensPerS *float64 `json:"goodput_tokens_per_s"`
}

// Throughput divides the steady window's load among so many GPUs. With 1 it is that of the whole cluster.
func (s *Figures) Throughput(gpus int) Throughput {
	each := func(all *float64) *float64 {
		if all == nil {
			return nil
		}
		return new(*all / float64(gpus))
	}
	w := &s.Windows.Steady
	return Throughput{each(s.MeanLiveSessions), each(w.RequestsPerS), each(w.InputTokensPerS), each(w.OutputTokensPerS), each(w.GoodputTokensPerS)}
}

// PerGPU is the throughput of one of the GPUs that --gpus counts.
type PerGPU struct {
	GPUs int `json:"gpus"`
	Throughput
}
