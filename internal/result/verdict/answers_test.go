package verdict

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/result/warning"
	"github.com/turnload/turnload/metrics"
)

func TestWarningsAboutAnswers(t *testing.T) {
	first := func(count int, change func(*metrics.Record)) func(*draft) {
		return func(d *draft) {
			for i := range count {
				change(&d.records[i])
			}
		}
	}
	buffered := func(r *metrics.Record) { r.EarlyTokens = 4 }
	for name, c := range map[string]struct {
		change     func(*draft)
		code, says string
	}{
		"a few bunch by chance": {change: first(25, buffered)},
		"a buffer":              {first(26, buffered), warning.StreamBuffered, "In 26 of 100 replies"},
		"a late client":         {first(100, func(r *metrics.Record) { buffered(r); r.DispatchUnix = new(r.DueUnix + 1) }), warning.ClientLimited, ""},
		"a held start":          {first(100, func(r *metrics.Record) { r.EarlyTokens, r.TPOTS = 3, new(0.01) }), warning.StreamBunched, "30.0 ms above"},
		"a hold that is small":  {change: first(100, func(r *metrics.Record) { r.EarlyTokens, r.TPOTS = 3, new(0.005) })},
		"hidden reasoning":      {first(50, func(r *metrics.Record) { r.EarlyTokens, r.HiddenTokens = 3, 3 }), warning.ReasoningHidden, "50 requests"},
		"a corrected prompt":    {first(1, func(r *metrics.Record) { r.UsageFault = metrics.UsageExcludesCached }), warning.UsageCorrected, "the sum of both"},
		"an impossible count":   {first(1, func(r *metrics.Record) { r.UsageFault = metrics.UsageCachedAbovePrompt }), warning.UsageCorrected, "left out"},
		"short replies":         {first(50, func(r *metrics.Record) { r.ActualOutputTokens = new(1) }), warning.LengthsDiffer, "60.0% of its planned output"},
		"a cut prompt":          {first(1, func(r *metrics.Record) { r.InputLength, r.EffectiveInputLength = 3000, new(1000) }), warning.LengthsDiffer, "--max-context"},
		"too many tools":        {first(100, func(r *metrics.Record) { r.ToolTokens, r.EffectiveInputLength = 1000, new(2000) }), warning.LengthsDiffer, "fewer --tools"},
		"ignored tools":         {func(d *draft) { d.Tools = 2 }, warning.ToolsIgnored, "template"},
		"a header never seen":   {func(d *draft) { d.WorkerHeader = "X-Pod" }, warning.WorkerUnnamed, "X-Pod"},
		"both at work": {change: func(d *draft) {
			d.Tools, d.WorkerHeader = 2, "X-Pod"
			d.records[0].ToolTokens, d.records[0].RoutedInstance = 200, new("a")
		}},
	} {
		d := healthy()
		c.change(d)
		s := d.summarize(t)
		if c.code == "" && len(s.Warnings) > 0 || c.code != "" && (len(s.Warnings) != 1 || s.Warnings[0].Code != c.code || !strings.Contains(s.Warnings[0].Message, c.says)) {
			t.Errorf("%s: %v, want %q with %q", name, s.Warnings, c.code, c.says)
		}
		if share := *s.Windows.Steady.PlannedOutputShare; (share == 0.6) != (name == "short replies") {
			t.Errorf("%s: %v of the planned output", name, share)
		}
	}
}

func TestALateClientIsBlamedForWhatItDistorted(t *testing.T) {
	for says, change := range map[string]func(*metrics.Record){
		"":                                     func(*metrics.Record) {},
		"that delay is part of the latencies":  func(r *metrics.Record) { r.KernelTimed = false },
		"20 of 100 requests were slow":         func(r *metrics.Record) { r.ConnectS, r.UploadS = new(0.015), new(0.015) },
		"first token read together":            func(r *metrics.Record) { r.MergedReads, r.EarlyTokens = 1, 1 },
		"(p99): 20 of 100 requests had tokens": func(r *metrics.Record) { r.MergedReads = 1 },
		"(p99): requests left up to 50.0 ms":   func(r *metrics.Record) { r.DispatchUnix = new(r.DueUnix + 0.05) },
	} {
		d := healthy()
		d.samples[5].LateBeatsS = slices.Repeat([]float64{0.05}, 50)
		d.all(func(r *metrics.Record) { r.KernelTimed = true })
		for i := range 20 {
			change(&d.records[i])
		}
		if s := d.summarize(t); s.Warned(warning.ClientLimited) != (says != "") || !strings.Contains(fmt.Sprint(s.Warnings), says) {
			t.Errorf("%v, want %q", s.Warnings, says)
		}
	}
}
