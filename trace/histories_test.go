package trace

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/turnload/turnload/internal/workload"
)

// Quoted ids are each parsed on their own, so they tell what a row must give whose history is skipped.
func TestRepeatedIDsReadAsIfParsedAgain(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var plain, quoted strings.Builder
		var prompts [][]int
		for row := range rapid.IntRange(1, 12).Draw(t, "rows") {
			ids := slices.Repeat([]int{1000}, rapid.SampledFrom([]int{1, 80}).Draw(t, "first"))
			if row > 0 && rapid.IntRange(0, 4).Draw(t, "continues") > 0 {
				ids = slices.Clone(rapid.SampledFrom(prompts).Draw(t, "history"))
				ids = ids[:len(ids)-min(len(ids)-1, rapid.SampledFrom([]int{0, 0, 1, 2, 30}).Draw(t, "dropped"))]
			}
			// One id starts with the digits of another.
			ids = append(ids, rapid.SliceOfN(rapid.SampledFrom([]int{1, 10, 100, 1000, -1}), 0, 40).Draw(t, "new")...)
			prompts = append(prompts, ids)
			head := fmt.Sprintf(`{"chat_id":%d,"timestamp":%[1]d,"session_id":%d,"hash_scope":"%d","input_length":%d,"output_length":1,"block_size":4,"hash_ids":`,
				row+1, rapid.IntRange(1, 2).Draw(t, "session"), rapid.IntRange(1, 5).Draw(t, "scope")/5, 4*len(ids))
			words := strings.Fields(strings.Trim(fmt.Sprint(ids), "[]"))
			fmt.Fprintf(&plain, "%s[%s]}\n", head, strings.Join(words, rapid.SampledFrom([]string{",", ",", ",", ", ", ".0,"}).Draw(t, "separator")))
			fmt.Fprintf(&quoted, "%s[\"%s\"]}\n", head, strings.Join(words, `","`))
		}
		got, want := mustParse(t, plain.String(), Options{}), mustParse(t, quoted.String(), Options{})
		requireSameModel(t, got, want)
		if native(t, got) != native(t, want) {
			t.Fatalf("got\n%s\nwant\n%s", native(t, got), native(t, want))
		}
	})
}

func growingRow(number, blocks int, last string) string {
	return fmt.Sprintf(`{"chat_id":%d,"timestamp":%[1]d,"session_id":1,"input_length":%d,"output_length":1,"block_size":4,"hash_ids":[%s%s]}`+"\n",
		number, 4*blocks, strings.Repeat("1000,", blocks-1), last)
}

func TestABadIDAfterAHistoryCostsOnlyItsRow(t *testing.T) {
	first, bad, torn, last := growingRow(1, 100, "7"), growingRow(2, 110, "x"), growingRow(3, 110, "8")[:500]+"\n", growingRow(4, 120, "9")
	requireRefusal(t, first+bad+last, Options{}, `in:2: hash_ids: want whole numbers or strings, not "x"`)
	requireRefusal(t, first+torn+last, Options{}, "in:2: invalid JSON: the row is cut off")
	requireSameModel(t, mustParse(t, first+bad+torn+last, Options{SkipBadRows: true}), mustParse(t, first+last, Options{}))
}

// Such a file is read ahead of its rows.
func TestALargeFileHasTheRowsAndTheDigestOfItsText(t *testing.T) {
	var rows strings.Builder
	for number := range 400 {
		rows.WriteString(growingRow(number+1, 1000+number, fmt.Sprint(number)))
	}
	text, dir := rows.String(), t.TempDir()
	got := workload.Reveal(mustOpen(t, writeFile(t, dir, "large.jsonl", text), Options{}))
	requireSameModel(t, got, mustParse(t, text, Options{}))
	if want := fmt.Sprintf("%x", sha256.Sum256([]byte(text))); got.Digest != want {
		t.Errorf("the digest is %s, want %s", got.Digest, want)
	}
	if _, err := Open(writeFile(t, dir, "bad.jsonl", growingRow(1, 9, "1")+"oops\n"+text), Options{}); err == nil || !strings.Contains(err.Error(), "bad.jsonl:2") {
		t.Errorf("with a bad second row: %v", err)
	}
}
