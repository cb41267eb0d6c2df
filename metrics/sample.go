package metrics

// A Sample is the state of the client at one moment. A run takes one a second,
// and a closing one.
type Sample struct {
	Unix   float64 `json:"t_unix"`
	Window Window  `json:"window"`
	// SessionsArrived counts from the start of the run. Like LiveSessions, it
	// counts top-level sessions.
	SessionsArrived int `json:"sessions_arrived"`
	LiveSessions    int `json:"live_sessions"`
	InFlight        int `json:"in_flight"`
	// SteadySessionS adds up the time that sessions have been live in the steady window so far.
	SteadySessionS float64 `json:"steady_session_s,omitempty"`
	// CPU is the cores that the process used since the last sample.
	CPU float64 `json:"client_cpu"`
	// To learn how promptly it runs, the client sends itself a pulse every 10 ms.
	// SchedulingDelayS is the worst lateness since the last sample, Beats the
	// number of pulses, and LateBeatsS the lateness of those over 10 ms late.
	SchedulingDelayS float64   `json:"scheduling_delay_s"`
	Beats            int       `json:"beats"`
	LateBeatsS       []float64 `json:"late_beats_s,omitempty"`
}
