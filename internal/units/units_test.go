package units

import "testing"

func TestSpelling(t *testing.T) {
	for _, c := range [][2]string{
		{Seconds(0.00123), "1.23 ms"}, {Seconds(0.09996), "100 ms"}, {Seconds(0.9996), "1.00 s"}, {Seconds(1234.5), "1,235 s"},
		{Number(0), "0"}, {Number(9.996), "10.0"}, {Number(-12.34), "-12.3"}, {Number(1e30), "1e+30"},
		{Percent(0.9999), ">99.9%"}, {Percent(1), "100.0%"}, {Percent(0.0001), "<0.1%"}, {Percent(0), "0.0%"},
		{Counted(1, "turn"), "1 turn"}, {Counted(1000, "turn"), "1,000 turns"}, {Maybe(Seconds, nil), "-"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
}
