package formats

import (
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"pgregory.net/rapid"
)

func TestRowsAreFramedHoweverTheyAreRead(t *testing.T) {
	text := strings.Repeat("\n", headSize) + "{\"a\":\"\\\"}\",\"b\":[1,2,{}]}\n{\"torn\":[1,\n{\n \"c\":1\n}\nnoise\n{\"d\":\"x"
	for name, reader := range map[string]io.Reader{"whole": strings.NewReader(text), "by bytes": iotest.OneByteReader(strings.NewReader(text))} {
		var got []string
		err := newInput("in", Options{}).scan(new("in"), reader, func(rec *record) bool {
			got = append(got, fmt.Sprint(rec.at.Line-headSize, rec.err == nil))
			return true
		})
		if err != nil {
			t.Fatal(err)
		}
		if want := "[1 true 2 false 3 true 6 false 7 false]"; fmt.Sprint(got) != want {
			t.Errorf("%s: got the lines %v, want %v", name, got, want)
		}
	}
}

// An endless yields one byte for ever.
type endless byte

func (e endless) Read(p []byte) (int, error) {
	for i := range p {
		p[i] = byte(e)
	}
	return len(p), nil
}

func TestRowThatNeverEndsIsRefused(t *testing.T) {
	const limit = 4 * headSize
	for _, start := range []string{"\n" + `{"hash_ids":[`, "TIMESTAMP,ContextTokens,GeneratedTokens\n"} {
		in := newInput("in", Options{SkipBadRows: true})
		in.maxRow = limit
		err := in.read(t.Context(), "in", io.MultiReader(strings.NewReader(start), endless('1')), in.decode)
		if want := "in: the row on line 2 is longer than the limit of 256 KiB"; err == nil || err.Error() != want {
			t.Errorf("%q: got %v, want %s", start, err, want)
		}
	}
}

func TestSecondsAreExact(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := time.Duration(rapid.Int64Range(0, int64(maxClock-time.Second)).Draw(t, "ns"))
		text := string(appendSeconds(nil, want))
		for sign, text := range map[time.Duration]string{1: text, -1: "-" + text} {
			if got, err := parseUnits(text, time.Second); got != sign*want || err != nil {
				t.Fatalf("%s is read as %d, %v", text, got, err)
			}
		}
	})
}
