package wire

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestJSONWriterAgreesWithEncodingJSON(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		id := rapid.OneOf(rapid.Uint32(), rapid.Uint32Range(0, 1100), rapid.Uint32Range(999_900, 1_000_100))
		ids := slices.Repeat(rapid.SliceOfN(id, 1, 20).Draw(t, "ids"), rapid.IntRange(1, 200).Draw(t, "repeats"))
		text := rapid.String().Draw(t, "text")

		var written bytes.Buffer
		w := JSONWriter{bufio.NewWriterSize(&written, jsonBufferSize)}
		w.Raw(`{"Text":`)
		w.Text([]byte(text))
		w.Raw(`,"IDs":`)
		w.IDs(slices.Chunk(ids, rapid.IntRange(1, 2000).Draw(t, "piece")))
		w.Raw("}")
		var got struct {
			Text string
			IDs  []uint32
		}
		if err := errors.Join(w.buffer.Flush(), json.Unmarshal(written.Bytes(), &got)); err != nil || got.Text != text || !slices.Equal(got.IDs, ids) {
			t.Fatalf("%v in %s", err, written.Bytes())
		}
	})
}
