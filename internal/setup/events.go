package setup

// Events say what befalls the simulated workers during a run.
type Events struct{}

func defaultEvents() Events { return Events{} }

func (s *Setup) resolveEvents() error { return nil }
