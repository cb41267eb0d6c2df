package report

import (
	"fmt"
	"slices"

	"github.com/turnload/turnload/internal/result/sizing"
	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/internal/units"
)

// changesPanel names each input that is in doubt, and the point at which another set-up is then the best.
func (v sizeView) changesPanel() panel {
	t, best := &table{Head: []string{"If", "then the best is"}, Words: map[int]bool{1: true}, Wraps: true}, v.best()
	first := func(matches func(s sizing.Setup) bool) *sizing.Setup {
		if i := slices.IndexFunc(v.Setups, matches); i > 0 {
			return &v.Setups[i]
		}
		return nil
	}
	for i := range v.Setups {
		if s := &v.Setups[i]; s == first(func(other sizing.Setup) bool { return other.Hardware() == s.Hardware() }) {
			t.add(v.cheaperGPU(s))
		}
	}
	if s := first(func(s sizing.Setup) bool { return s.Tie != sizing.NoTie && !s.SharesWorker(&best.Choice) }); s != nil && best.Margin != nil {
		t.add(fmt.Sprintf("Real workers of the best set-up fall short, so that it needs over %s, and the others are as modelled. Its range is %s.",
			units.Counted(int(float64(best.GPUs)*s.Rank()/best.Rank()), "GPU"), gpuRange(best)), s.Name)
	}
	hostGiB := func(s *sizing.Setup) float64 { return s.HostGiB * float64(s.Workers) }
	if s, rise := v.firstToCatchUp(func(s *sizing.Setup) float64 { return hostGiB(best) - hostGiB(s) }); s != nil && v.priced() {
		t.add(fmt.Sprintf("A GiB of host memory costs over %.2g an hour.", stats.Or(v.HostPrice, 0)+rise), s.Name)
	}
	if s := first(func(s sizing.Setup) bool { return s.HostGiB == 0 }); s != nil {
		t.add("The servers lack the host memory.", s.Name)
	}
	if s := first(func(s sizing.Setup) bool { return s.KVCacheDType != "fp8" }); s != nil {
		t.add("An fp8 KV cache costs the model too much accuracy.", s.Name)
	}
	if s := first(func(s sizing.Setup) bool { return !s.Disaggregated }); s != nil {
		t.add("Two pools are not worth their upkeep.", s.Name)
	}
	p := panel{Title: "What would change the choice", Wide: true, Missing: "No other set-up came close enough."}
	if t.Rows != nil {
		p.Table, p.Missing = t, ""
	}
	return p.withNote("Each row changes one input, among the set-ups above. The load is uncertain too: the GPUs grow about as it does, and small clusters round up the most.")
}

// firstToCatchUp returns the set-up that costs as little as the best after the least change of an hourly
// price, and that change. gain says on how many priced units a set-up gains by it.
func (v sizeView) firstToCatchUp(gain func(*sizing.Setup) float64) (first *sizing.Setup, change float64) {
	for i := range v.Setups {
		s := &v.Setups[i]
		if needed := (s.Rank() - v.best().Rank()) / (sizing.HoursAMonth * gain(s)); gain(s) > 0 && (first == nil || needed < change) {
			first, change = s, needed
		}
	}
	return first, change
}

// cheaperGPU takes the best set-up on another GPU, and says at what price that GPU would win, and in which set-up.
func (v sizeView) cheaperGPU(leader *sizing.Setup) (condition, name string) {
	best, gpu := v.best(), leader.Hardware()
	if leader.GPUPrice == nil {
		return fmt.Sprintf("A GPU of %s costs under %s of one of %s.", gpu, units.PercentDown(float64(best.GPUs)/float64(leader.GPUs)), best.Hardware()), leader.Name
	}
	s, fall := v.firstToCatchUp(func(s *sizing.Setup) float64 {
		if s.Hardware() != gpu {
			return 0
		}
		return float64(s.GPUs)
	})
	return fmt.Sprintf("A GPU of %s costs under %s an hour, in place of %s.", gpu, units.Number(max(0, *leader.GPUPrice-fall)), units.Number(*leader.GPUPrice)), s.Name
}
