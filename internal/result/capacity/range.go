package capacity

import (
	"path/filepath"

	"github.com/turnload/turnload/internal/model/worker"
	"github.com/turnload/turnload/internal/setup"
)

// A Range allows for the error of a simulated worker, as well as for the noise of the trials.
// It reaches from the interval of a slower worker to that of a faster one. An end that was not found is nil.
type Range struct {
	Low    *float64 `json:"low"`
	High   *float64 `json:"high"`
	Slower Side     `json:"slower"`
	Faster Side     `json:"faster"`
}

// A Side is the same search on a worker whose times are scaled.
type Side struct {
	worker.Scaling
	// These are nil if it made no trial. Its Folder is within the main search's.
	Estimate *float64 `json:"estimate"`
	Folder   *string  `json:"folder"`
	Search   *Search  `json:"-"`
}

func newSide(by worker.Scaling, s *Search) Side {
	if s == nil {
		return Side{Scaling: by}
	}
	return Side{by, s.Estimate, new(filepath.Base(s.Folder)), s}
}

// Ends returns the ends of the interval by their load. Both are nil for a nil Search.
func (s *Search) Ends() (lightest, heaviest *float64) {
	if s == nil {
		return nil, nil
	}
	return byLoad(s.Vary, s.Low, s.High)
}

// byLoad turns the low and the high end of a range into the lightest and the heaviest, and back.
func byLoad(vary setup.Vary, low, high *float64) (_, _ *float64) {
	if vary == setup.VaryWorkers {
		return high, low
	}
	return low, high
}

// CanBeBettered reports whether a faster worker could move the heaviest end of the interval.
func (s *Search) CanBeBettered() bool {
	_, heaviest := s.Ends()
	return heaviest != nil && !s.Axis().IsFewest(*heaviest)
}

// Widen sets the Range of a concluded search, from those on the workers of a margin. Either may be nil.
func (s *Search) Widen(margin *worker.Margin, slower, faster *Search) {
	lightest, heaviest := s.Ends()
	// Noise may put a side's end within the interval, which the range must still hold.
	if end, _ := slower.Ends(); end == nil || lightest != nil && s.Axis().Load(*end) < s.Axis().Load(*lightest) {
		lightest = end
	}
	if _, end := faster.Ends(); s.CanBeBettered() && (end == nil || s.Axis().Load(*end) > s.Axis().Load(*heaviest)) {
		heaviest = end
	}
	s.Range = &Range{Slower: newSide(margin.Slower, slower), Faster: newSide(margin.Faster, faster)}
	s.Range.Low, s.Range.High = byLoad(s.Vary, lightest, heaviest)
	for _, side := range []*Search{slower, faster} {
		if side != nil {
			s.SpentS += side.SpentS
		}
	}
}

// CountGPUs fills in the GPUs of a search for workers that say how many they have.
func (s *Search) CountGPUs() {
	s.GPUsPerWorker, s.GPUs = nil, nil
	if s.Vary != setup.VaryWorkers || !s.First.BuiltIn() || s.First.Cluster.Simulator.GPUs() == 0 {
		return
	}
	s.GPUsPerWorker = new(s.First.Cluster.Simulator.GPUs())
	if s.Estimate != nil {
		s.GPUs = new(int(*s.Estimate) * *s.GPUsPerWorker)
	}
}

// CountUsers fills in the Users of a search of the rate.
func (s *Search) CountUsers() {
	if s.Users = nil; s.Vary == setup.VaryRate && s.Estimate != nil && s.First.UsersDay != nil {
		s.Users = new(s.First.UsersDay.UsersAt(*s.Estimate))
	}
}
