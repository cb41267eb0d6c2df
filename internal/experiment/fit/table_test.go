package fit

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/testing/testenv"
)

const cleanTable = `model,isl,osl,concurrency,ttft_ms,tpot_ms
small,1000,100,1,34.5,6.1
small,1000,100,4,105.2,6.7
small,4000,100,4,,8.4
`

func readPoints(t *testing.T, text string) ([]point, error) {
	m, err := FromTable(testenv.WriteFile(t, filepath.Join(t.TempDir(), "table.csv"), text), nil)
	if err != nil {
		return nil, err
	}
	return m.points, nil
}

func TestTablesAreReadAsPeopleSaveThem(t *testing.T) {
	want := []point{{1000, 100, 1, 0.0345, 0.0061, false}, {1000, 100, 4, 0.1052, 0.0067, true}, {4000, 100, 4, 0, 0.0084, true}}
	same := func(a, b point) bool {
		near := seconds(a.ttft-b.ttft).Abs() < 10 && seconds(a.tpot-b.tpot).Abs() < 10
		a.ttft, a.tpot = b.ttft, b.tpot
		return near && a == b
	}
	for name, text := range map[string]string{
		"clean":          cleanTable,
		"from Windows":   "\ufeff" + strings.ReplaceAll(cleanTable, "\n", "\r\n"),
		"decimal commas": strings.NewReplacer(",", ";", ".", ",").Replace(cleanTable),
		"tabs":           strings.ReplaceAll(cleanTable, ",", "\t"),
		"with a title":   "Results,,\n\n" + strings.ToUpper(cleanTable) + ",,,,,\n",
	} {
		if got, err := readPoints(t, text); err != nil || !slices.EqualFunc(got, want, same) {
			t.Errorf("%s reads as %v, %v", name, got, err)
		}
	}
}

func TestWrongTablesAreRefusedWithTheCause(t *testing.T) {
	with := func(old, new string) string { return strings.Replace(cleanTable, old, new, 1) }
	for text, want := range map[string]string{
		with("ttft_ms", "ttft"):                    "lacks the columns ttft_ms;",
		with("model", "isl"):                       "two columns are named isl",
		with("4000", "4.000"):                      `line 4: isl is "4.000", whose point may mark thousands`,
		with("4000", `"4,000"`):                    `line 4: isl is "4,000", whose comma may mark thousands`,
		with("4000", "4,000"):                      "line 4 has 7 cells under a header of 6",
		with("34.5", "n/a"):                        `line 2: ttft_ms must be a number, not "n/a"`,
		with("34.5", "NaN"):                        "line 2: ttft_ms must be a time",
		with(",8.4", ","):                          "line 4: it has neither",
		with("100,1,", "100,0,"):                   "line 2: concurrency must be from 1",
		with("small,4000,100,4,,8.4\n", ""):        "at least 3 rows",
		cleanTable + "Total,6000,300,9,139.7,21\n": `line 5: "Total" marks a summary`,
	} {
		if _, err := readPoints(t, text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v, want %q", text, err, want)
		}
	}
}
