package report

import (
	"cmp"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/turnload/turnload/internal/result/sizing"
	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/internal/units"
)

// A sizeView shows the answer of size.
type sizeView struct{ *sizing.Answer }

// PrintSize writes an answer for a terminal.
func PrintSize(stdout io.Writer, answer *sizing.Answer) error {
	v := sizeView{answer}
	var s screen
	if len(v.Setups) > 0 {
		s.table(v.table())
	}
	s.note(v.basis())
	s.paragraph("", "Targets: "+v.targets()+".")
	text, _ := v.conclusion()
	s.paragraph("", bracketed(v.labels())+" "+text)
	for _, finding := range slices.Concat(v.findings(), v.Notes) {
		s.paragraph("* ", finding)
	}
	// Without an answer, the reasons are all there is to go on.
	const mostReasons = 8
	if len(v.Setups) == 0 {
		for _, r := range v.Rejected[:min(len(v.Rejected), mostReasons)] {
			s.paragraph("* ", r.Name+": "+r.Reason)
		}
	}
	if len(v.Setups) > 0 && len(v.Rejected) > 0 || len(v.Rejected) > mostReasons {
		s.paragraph("* ", "The page lists "+units.Counted(len(v.Rejected), "rejected set-up")+", with the reasons.")
	}
	for _, step := range v.steps() {
		s.blank()
		s.paragraph("", step.Title+":")
		for line := range strings.Lines(step.Code + "\n") {
			s.text.WriteString("    " + line)
		}
	}
	return s.flush(stdout)
}

// WriteSize writes the page of an answer to its folder, whole or not at all.
func WriteSize(answer *sizing.Answer) error {
	return sizeView{answer}.page().save(filepath.Join(answer.Folder, sizing.PageFile))
}

func (v sizeView) page() *page {
	p := &page{
		Title: "A cluster for " + workloadName(v.Trace), Labels: v.labels(), Findings: v.findings(), Basis: v.basis(),
		Subtitle: units.Counted(len(v.Setups)+len(v.Rejected), "set-up") + ", " + units.Counted(v.Trials, "trial"),
		Facts: []fact{
			{"Load", v.load()}, {"Targets", v.targets()},
			{"A trial", "warm start, " + units.Length(v.WarmupS) + " of warmup, " + units.Length(v.SteadyS) + " measured"},
		},
	}
	p.Verdict, p.Tone = v.conclusion()
	if len(v.Setups) > 0 {
		p.Tiles = v.tiles()
		p.Sections = []section{
			{"Set-ups", []panel{{Wide: true, Table: v.table(), Note: strings.Join(v.Notes, " ")}, v.attainmentPanel(), v.costPanel()}},
			{"Limits", []panel{{Title: "What limits each set-up", Wide: true, Table: v.limitsTable()}, v.changesPanel()}},
		}
	}
	if steps := v.steps(); steps != nil {
		p.Sections = append(p.Sections, section{"Commands", steps})
	}
	if len(v.Rejected) > 0 {
		t := &table{Head: []string{"Set-up", "reason"}, Words: map[int]bool{1: true}, Wraps: true}
		for _, r := range v.Rejected {
			t.add(r.Name, r.Reason)
		}
		p.Sections = append(p.Sections, section{"Rejected", []panel{{Wide: true, Table: t}}})
	}
	return p
}

func (v sizeView) best() *sizing.Setup { return &v.Setups[0] }
func (v sizeView) priced() bool        { return v.best().CostPerMonth != nil }

func (v sizeView) table() *table {
	t := &table{Head: []string{"Set-up", "GPUs", "range", "a month", "a person", "workers", "spare", "attainment", "limit"}, Wraps: true}
	for _, s := range v.Setups {
		t.add(s.Name, units.Count(s.GPUs), gpuRange(&s), number(s.CostPerMonth), number(s.CostPerUserMonth),
			describeWorkers(&s.Size), units.Count(s.SpareWorkers), units.Percent(s.Attainment)+when(!s.Confirmed, "?"), limitName(s.Limit))
	}
	if v.best().CostPerUserMonth == nil {
		t.dropColumn(4)
	}
	if !v.priced() {
		t.dropColumn(3)
	}
	t.Words = map[int]bool{len(t.Head) - 1: true}
	return t
}

func describeWorkers(s *sizing.Size) string {
	if s.PrefillWorkers > 0 {
		return fmt.Sprintf("%dP+%dD", s.PrefillWorkers, s.DecodeWorkers)
	}
	return units.Count(s.Workers)
}

func gpuRange(s *sizing.Setup) string {
	switch {
	case s.Low == nil:
		return units.Unknown
	case s.High == nil:
		return units.Count(*s.Low) + " or more"
	case *s.Low == *s.High:
		return units.Count(*s.Low)
	}
	return units.Count(*s.Low) + " to " + units.Count(*s.High)
}

func (v sizeView) tiles() []tile {
	best := v.best()
	tiles := []tile{
		{"GPUs", units.Count(best.GPUs), "range: " + gpuRange(best)},
		{"Workers", describeWorkers(&best.Size), cmp.Or(when(best.SpareWorkers > 0, fmt.Sprintf("with %d to spare", best.SpareWorkers)), "with none to spare")},
	}
	if v.priced() {
		tiles = append(tiles, tile{"A month", number(best.CostPerMonth), when(best.CostPerUserMonth != nil, number(best.CostPerUserMonth)+" a person")})
	}
	if api := v.API; api != nil {
		tiles = append(tiles, tile{"A month at the API", units.Number(api.CostPerMonth), when(api.CostPerUserMonth != nil, number(api.CostPerUserMonth)+" a person")})
	}
	return append(tiles, tile{"Attainment", units.Percent(best.Attainment), "over " + units.Counted(best.Trials, "trial")}, tile{"Hit ratio", percent(best.HitRatio), "in the same trials"})
}

func (v sizeView) costLabel() string {
	if v.priced() {
		return "cost for a month"
	}
	return "GPUs"
}

func (v sizeView) attainmentPanel() panel {
	var lines []series
	for i, s := range v.Setups {
		line := series{Name: s.Name, Colour: i, Style: joined}
		for _, count := range s.Counts {
			line.add(count.Rank(), 100*count.Attainment)
		}
		lines = append(lines, line)
	}
	c := chart{X: axis{Label: v.costLabel()}, Y: axis{Label: "attainment (%)", Max: 100, Limit: 100 * v.Targets.Attainment}, Series: lines}
	return plot("Attainment against "+cmp.Or(when(v.priced(), "cost"), "GPUs"), "No count was tried.", c).
		withNote("A point is a count of workers, over all its trials. Those far from the target have only one.")
}

func (v sizeView) costPanel() panel {
	p, most := panel{Title: capitalized(v.costLabel())}, 0.0
	add := func(name, class string, cost float64) {
		value := cmp.Or(when(v.priced(), units.Number(cost)), units.Count(int(cost)))
		p.Bars, most = append(p.Bars, bar{clip(plain(name), 60), value, class, cost}), max(most, cost)
	}
	for _, s := range v.Setups {
		add(s.Name, "", s.Rank())
	}
	if spare := v.WithOneSpare; spare != nil && spare.Size != nil {
		add("The best, with a spare", "neutral", spare.Rank())
	}
	for _, router := range v.Routers {
		if router.Size != nil {
			add("The best, behind "+router.Name, "neutral", router.Rank())
		}
	}
	if v.API != nil && v.priced() {
		add("The same tokens at the API", "cached", v.API.CostPerMonth)
	}
	for i := range p.Bars {
		p.Bars[i].Percent = stats.Or(stats.Ratio(100*p.Bars[i].Percent, most), 0)
	}
	return p
}

func limitName(limit sizing.Limit) string {
	return strings.Replace(string(limit), "kv_", "KV ", 1)
}

func describeLimit(limit sizing.Limit) string {
	return cmp.Or(map[sizing.Limit]string{
		sizing.NoLimit:      "Nothing yet. It has room to spare, and cannot have fewer workers.",
		sizing.CacheLimit:   "The cache. Requests wait for contexts that were evicted to be prefilled again.",
		sizing.RoutingLimit: "Routing. Requests wait for the prefills of sessions that were moved away from their caches.",
		sizing.PrefillLimit: "Prefill compute. Requests wait for prefills, most of which are of new tokens that no cache would hold.",
		sizing.PoolLimit:    "The KV pool on the GPUs. The running requests do not fit in it together.",
		sizing.DecodeLimit:  "Decode speed. Batches hold so much context that each step is too slow.",
	}[limit], "The misses have no cause that the trials show.")
}

func (v sizeView) limitsTable() *table {
	t := &table{Head: []string{"Set-up", "limit"}, Words: map[int]bool{1: true}, Wraps: true}
	for _, s := range v.Setups {
		t.add(s.Name, describeLimit(s.Limit)+" The hit ratio is "+percent(s.HitRatio)+".")
	}
	return t
}

// steps returns the commands for the best set-up.
func (v sizeView) steps() (steps []panel) {
	c := v.Commands
	if c == nil || len(v.Setups) == 0 {
		return nil
	}
	add := func(title string, commands ...string) {
		if code := commandLines(commands, ""); code != "" {
			steps = append(steps, panel{Title: title, Wide: true, Code: code})
		}
	}
	add(cmp.Or(when(len(c.Serve) > 1, "Start each prefill worker, and each decode worker"), "Start each worker"), c.Serve...)
	add("Route over them", c.Router...)
	add("To narrow the range, fit one real worker on its host, and give size that --engine-profile", c.Fit)
	add("Check the answer: a few real workers behind turnload's proxy, under their share of the load, against the same in virtual time", c.Check...)
	return steps
}
