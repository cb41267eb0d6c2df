package sse

import (
	"errors"
	"regexp"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// split feeds a stream in pieces of the given size, through one buffer that it
// spoils after each, as a reader's next read would.
func split(s *Splitter, stream string, size int) (events []string, err error) {
	buffer := make([]byte, size)
	for len(stream) > 0 {
		n := copy(buffer, stream)
		stream = stream[n:]
		for piece := buffer[:n]; len(piece) > 0; {
			var data []byte
			if data, piece, err = s.Next(piece); err != nil {
				return events, err
			}
			if len(data) > 0 {
				events = append(events, string(data))
				clear(data)
			}
		}
		clear(buffer)
	}
	if data := s.Flush(); len(data) > 0 {
		events = append(events, string(data))
	}
	return events, nil
}

var lineBreak = regexp.MustCompile("\r\n|\r|\n")

// plainly follows the standard with the whole stream in hand. Like a Splitter,
// it keeps an unfinished last event, drops empty ones, and reads an error field as data.
func plainly(stream string) (events []string) {
	var data []string
	for _, line := range append(lineBreak.Split(strings.TrimPrefix(stream, "\ufeff"), -1), "") {
		if field, value, _ := strings.Cut(line, ":"); field == "data" || field == "error" {
			data = append(data, strings.TrimPrefix(value, " "))
		} else if line == "" {
			if event := strings.Join(data, "\n"); event != "" {
				events = append(events, event)
			}
			data = nil
		}
	}
	return events
}

var streams = map[string][]string{
	"data: a\n\ndata: b\n\n":                       {"a", "b"},
	"data:a\r\n\r\ndata:  b \r\r":                  {"a", " b "},
	"\ufeffdata: a\n\n\ufeffdata: b\n\n":           {"a"},
	": ping\n\nevent: e\nid: 1\ndata: a:b\n:x\n\n": {"a:b"},
	"data: a\ndata\ndata: b\n\n":                   {"a\n\nb"},
	"Data: a\n\n data: b\n\ndata:\n\n":             nil,
	"data: a\n\ndata: [DONE]":                      {"a", "[DONE]"},
	"data: a\n\ndata:  b\n\n":                      {"a", " b"},
}

func TestEventsAreTheSameInPiecesOfAnySize(t *testing.T) {
	for stream, want := range streams {
		for size := 1; size <= len(stream); size++ {
			if got, err := split(&Splitter{Limit: 100}, stream, size); !slices.Equal(got, want) || err != nil {
				t.Errorf("%q in pieces of %d gave %q, %v; want %q", stream, size, got, err, want)
			}
		}
	}
}

func agreesWithTheStandard(t rapid.TB, stream string, size int) {
	got, err := split(&Splitter{Limit: len(stream)}, stream, size)
	if want := plainly(stream); !slices.Equal(got, want) || err != nil {
		t.Fatalf("%q in pieces of %d gave %q, %v; want %q", stream, size, got, err, want)
	}
}

func TestSplitterAgreesWithTheStandard(t *testing.T) {
	part := rapid.SampledFrom([]string{
		"data", "data:", "\ndata: ", ":", " ", "x", "\n", "\n\n", "\r", "\r\n", "\ufeff", "id", "\nerror:", strings.Repeat("y", keptCapacity),
	})
	rapid.Check(t, func(t *rapid.T) {
		stream := strings.Join(rapid.SliceOfN(part, 0, 40).Draw(t, "parts"), "")
		agreesWithTheStandard(t, stream, rapid.IntRange(1, 5000).Draw(t, "size"))
	})
}

func FuzzSplitter(f *testing.F) {
	for stream := range streams {
		f.Add(stream, uint8(3))
	}
	f.Fuzz(func(t *testing.T, stream string, size uint8) { agreesWithTheStandard(t, stream, int(size)+1) })
}

func TestLimitIsOnOneEvent(t *testing.T) {
	for stream, tooLong := range map[string]bool{
		"data: " + strings.Repeat("x", 200):  true,
		strings.Repeat("<html>", 50):         true,
		strings.Repeat("data: x\n", 50):      true,
		strings.Repeat("data: x\n\n", 1000):  false,
		strings.Repeat(": keep alive\n", 99): false,
	} {
		_, err := split(&Splitter{Limit: 100}, stream, 7)
		if errors.Is(err, ErrTooLong) != tooLong {
			t.Errorf("%.20q... gave %v", stream, err)
		}
	}
}

func TestHugeEventLeavesNoHugeBuffer(t *testing.T) {
	huge := strings.Repeat("x", 5<<20)
	s := &Splitter{Limit: Limit(len(huge))}
	if events, err := split(s, "data: "+huge+"\n\n", 4096); len(events) != 1 || events[0] != huge || err != nil {
		t.Fatalf("got %d events, %v", len(events), err)
	}
	if kept := cap(s.line) + cap(s.saved); kept > 2*keptCapacity {
		t.Errorf("keeps %d bytes", kept)
	}
}

func TestShortenKeepsALongLineShort(t *testing.T) {
	s := &Splitter{Limit: 1 << 20, Shorten: func(line []byte) []byte { return line[:len("data: [")] }}
	events, err := split(s, "data: ["+strings.Repeat("1,", 100_000)+"]\n\n", 1000)
	if err != nil || len(events) != 1 || len(events[0]) > 2*keptCapacity {
		t.Errorf("got %.40q, %v", events, err)
	}
}

func TestEventsNeedNoAllocation(t *testing.T) {
	s := &Splitter{Limit: 100}
	pieces := [][]byte{[]byte("data: whole\n\n"), []byte("data: in "), []byte("two\n\n")}
	if allocations := testing.AllocsPerRun(100, func() {
		for _, piece := range pieces {
			_, _, _ = s.Next(piece)
		}
	}); allocations > 0 {
		t.Errorf("%v allocations", allocations)
	}
}
