package trace

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/turnload/turnload/internal/files"
	"github.com/turnload/turnload/internal/ingest/rows"
	"github.com/turnload/turnload/internal/workload"
)

func TestJSONAsPeopleSaveIt(t *testing.T) {
	lines := contentOf(t, sample("native-v1.jsonl"))
	array := "[" + strings.ReplaceAll(strings.TrimSpace(lines), "\n", ",") + "]"
	indent := func(text, by string) string {
		var indented bytes.Buffer
		if err := json.Indent(&indented, []byte(text), "", by); err != nil {
			t.Fatal(err)
		}
		return indented.String()
	}
	var objects string
	for line := range strings.Lines(lines) {
		objects += indent(line, "\t")
	}
	want := mustParse(t, lines, Options{})
	for name, text := range map[string]string{
		"CRLF":              strings.ReplaceAll(lines, "\n", "\r\n"),
		"blank lines":       "\n \n" + strings.ReplaceAll(lines, "\n", "\n\n"),
		"no last line feed": strings.TrimSpace(lines),
		"an array":          array,
		"an indented array": indent(array, "  "),
		"a flush array":     indent(array, ""),
		"indented objects":  objects,
		"other keys":        strings.ReplaceAll(lines, `{`, `{"note":"}{\"hash_ids\":[1] \\","more":{"a":[{},[2]]},`),
		"other letter case": strings.NewReplacer("chat_id", "Chat ID", "input_length", "inputLength", "hash_ids", "HASH_IDS").Replace(lines),
		"quoted numbers":    strings.NewReplacer(`:40,`, `:"40",`, `:3.5,`, `:"3.5",`, `:60,`, `:6e1,`, `:80,`, `:80.0,`).Replace(lines),
	} {
		t.Run(name, func(t *testing.T) { requireSameModel(t, mustParse(t, text, Options{}), want) })
	}
}

func TestCSVAsPeopleSaveIt(t *testing.T) {
	clean := contentOf(t, sample("azure.csv"))
	want := mustParse(t, clean, Options{})
	for name, text := range map[string]string{
		"CRLF":                    strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":                      strings.ReplaceAll(clean, "\n", "\r"),
		"tabs":                    strings.ReplaceAll(clean, ",", "\t"),
		"semicolons and commas":   strings.NewReplacer(",", ";", ".", ",").Replace(clean),
		"spaces":                  strings.ReplaceAll(clean, ",", " , "),
		"a title and empty rows":  "Inference trace, March\n,,\n" + strings.ReplaceAll(clean, "\n", "\n,,\n\n"),
		"lower case":              strings.ToLower(clean),
		"an index column":         "," + strings.ReplaceAll(strings.TrimSpace(clean), "\n", "\n7,"),
		"ISO 8601 in other zones": strings.NewReplacer("2024-03-01 23:59:59.2500001", "2024-03-02T01:59:59.2500001+02:00", "03.0000000", "03Z").Replace(clean),
		"in UTC":                  strings.NewReplacer("01,", "01 UTC,", "00000,", "00000 UTC,").Replace(clean),
		"two files joined":        strings.Replace(clean, "\n2024-03-02", "\n\ufeff"+clean[:strings.Index(clean, "\n")]+"\n2024-03-02", 1),
		"slashes":                 strings.ReplaceAll(clean, "-0", "/"),
	} {
		t.Run(name, func(t *testing.T) { requireSameModel(t, mustParse(t, text, Options{}), want) })
	}
	fromPandas := mustParse(t, "chat_id,parent_chat_id,timestamp,input_length,output_length,hash_ids\n1,,0,20,1,\"[1, 2]\"\n2,1.0,1,40,1,\"[1, 3, 4]\"\n", Options{})
	requireOutline(t, fromPandas, "1: 1 20+1 @0s, 2 40+1 @1s*")
}

func TestAPlaceholderIsNoSession(t *testing.T) {
	const rows = "t,in,out,chat,took\n0,5,1,a,1\n1,5,1,a,NaN\n2,5,1,-,-\n3,5,1,-,1\n4,5,1,NULL,1\n5,5,1,NULL,1\n"
	w := mustParse(t, rows, Options{Map: "timestamp=t,input_length=in,output_length=out,session_id=chat,service_time=took"})
	if len(w.Sessions) != 5 {
		t.Errorf("got %d sessions, want 5", len(w.Sessions))
	}
}

func TestRefusals(t *testing.T) {
	row, good := nativeRow, nativeRow(1, -1, 0, "")
	replace := func(old, with string) string { return strings.Replace(row(2, -1, 0, ""), old, with, 1) }
	var nested string
	for i := range rows.MaxNesting + 1 {
		nested += row(i, -1, 0, fmt.Sprintf(`,"session_id":%d,"parent_session_id":%d`, i, i-1))
	}
	for _, test := range []struct {
		text, want string
		// skippable marks a fault of one row, without which the trace has one request.
		skippable bool
	}{
		{good + "\n" + replace(`"input_length":10,`, ""), "in:3: input_length: missing", true},
		{good + replace(":10", ":-4"), "in:2: input_length: -4 is negative", true},
		{good + replace(":10", ":1.5"), `input_length: want a whole number, not "1.5"`, true},
		{good + replace(":10", ":true"), `input_length: want a whole number, not "true"`, true},
		{good + replace(":10", ":[10]"), "input_length: want a single value", true},
		{good + replace(":10", `:"\u001b[2J"`), `not "\x1b[2J"`, true},
		{good + replace(":1}", ":16777217}"), "output_length: 16777217 is above the limit of 16,777,216", true},
		{good + replace(`"chat_id":2,`, ""), "chat_id: missing", true},
		{good + row(-1, -1, 0, ""), "chat_id: -1 is not an id", true},
		{good + good, "in:2: chat_id: duplicate \"1\", first used at in:1", true},
		{good + row(2, -1, "null", ""), "timestamp: missing", true},
		{good + row(2, -1, 1e9, ""), "in:2: timestamp: more than 20 years", true},
		{good + row(2, -1, 1.7e12, ""), "check Options.TimeUnit", true},
		{good + row(2, 1, 0, `,"time_to_parent_chat":-2`), "time_to_parent_chat: -2 is negative", true},
		{good + row(2, 1, 0, `,"service_time":1e9`), "service_time: 1e9 is more than 20 years", true},
		{good + row(2, 1, 0, `,"standalone":"maybe"`), "standalone: want true or false", true},
		{good + row(2, 1, 0, `,"hash_ids":7`), "hash_ids: want a list", true},
		{good + row(2, 1, 0, `,"hash_ids":[1,null]`), `hash_ids: want whole numbers or strings, not "null"`, true},
		{good + row(2, 1, 0, `,"hash_ids":[1,,2]`), "hash_ids: want whole numbers", true},
		{good + row(2, 1, 0, `,"hash_ids":[[1],[2]]`), "in:2: ", true},
		{good + row(2, 1, 0, `,"hash_ids":[1.8446744073709552e19]`), "lost digits", true},
		{good + row(2, 1, 0, `,"block_size":0`), "block_size: must be at least 1", true},
		{good + row(2, 1, 0, `,"block_size":16,"hash_ids":[1,2]`), "in:2: hash_ids: 2 ids for 10 tokens contradict the block size of 16", true},
		{row(1, -1, 0, `,"block_size":16`) + row(2, 1, 0, `,"block_size":32`), "block_size: 32, but earlier rows have 16", true},
		{`{"chat_id":2,"timestamp":` + "\n" + good, "in:1: invalid JSON: the row is cut off", true},
		{good + `{"chat_id":2,"type":"te`, "in:2: invalid JSON: the row is cut off", true},
		{good + `{"chat_id" 2}`, "in:2: invalid JSON at byte 12 of the row", true},
		{good + `{"chat_id":2,"hash_ids":[[1],[2]]}`, "in:2: the row's lists or objects are nested too deeply", true},
		{"exported today\n" + good, "in:1: invalid JSON: want an object", true},
		{good + "42\n", "in:2: a row must be a JSON object", true},
		{"[" + good + ",", "the JSON array is cut off", true},
		{`{"prompt":"hi","n":1}` + "\n" + good, `in:1: unknown format, with the keys "prompt, n"`, true},
		{mooncakeRow(10, 1) + good, "in:2: chat_id: makes this a native row", true},
		{`{"requests":[{"t":0,"in":1,"out":1}]}` + "\n" + `{"requests":[{"t":0,"in":1,"out":1},{"t":1,"type":"subagent","requests":[{"t":0,"in":1}]}]}`,
			"in:2: requests[1].requests[0].out: missing", true},
		{`{"session_id":1,"input_length":9e6,"output_length":1}` + "\n" + `{"session_id":1,"input_length":9e6,"output_length":1,"delay":1}`,
			"in:2: input_length: with its history", true},
		{"x\nTIMESTAMP,ContextTokens,GeneratedTokens\n1,1,1\n\n01/02/2024 10:00:00,1,1\n", "in:5: TIMESTAMP: want a number, or a date with the year first", true},
		{"TIMESTAMP;ContextTokens;GeneratedTokens\n1;1;1\n2;2.000;1\n", `in:3: ContextTokens: "2.000" may be 2 or 2000`, true},
		{"TIMESTAMP,ContextTokens,GeneratedTokens\n1766390400,1,1\n1.76639E+09,1,1\n", "in:3: TIMESTAMP: 1.76639E+09 has lost digits", true},
		{"timestamp;session_id;input_length;output_length\n0;7;1;1\n1;1,23457E+18;1;1\n", "in:3: session_id: 1,23457E+18 has lost digits", true},
		{"TIMESTAMP,ContextTokens,GeneratedTokens\n1,1,1\n2,1,200,7\n", "in:3: 4 cells under a header of 3", true},
		{"TIMESTAMP,ContextTokens,GeneratedTokens\n1,1\"0,1\n1,1,1\n", "in:2: invalid CSV", true},

		{"", "holds no requests", false},
		{"[]", "holds no requests", false},
		{replace(":10", ":-1"), "in:1: input_length", false},
		{"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n", "in: this is a Git LFS pointer", false},
		{"PAR1\x00", "Parquet", false},
		{"name,age\nAda,36\n", `unknown format, with the keys "name, age"`, false},
		{"Dear reader\n", `unknown format, starting with "Dear reader"`, false},
		{good + row(2, 2, 0, ""), "in:2: parent_chat_id: a cycle", false},
		{row(1, 2, 0, "") + row(2, 3, 0, "") + row(3, 2, 0, ""), `a cycle of parents leads back to chat_id "2"`, false},
		{row(1, -1, 0, `,"session_id":"a","parent_session_id":"b"`) + row(2, -1, 0, `,"session_id":"b","parent_session_id":"a"`), "parent_session_id: a cycle", false},
		{nested, "deeper than the limit of 100", false},
		{mooncakeRow(1000, 10), "in:1: hash_ids: 10 ids for 1000 tokens: no block size", false},
	} {
		if _, err := parse(test.text, Options{}); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%.200q:\n got %v\nwant %s", test.text, err, test.want)
		}
		w, err := parse(test.text, Options{SkipBadRows: true})
		if test.skippable != (err == nil) {
			t.Errorf("%.200q with bad rows skipped: got the error %v", test.text, err)
		} else if err == nil && (w.Totals().Requests != 1 || !strings.Contains(w.Notes[len(w.Notes)-1], "bad rows skipped: 1 ")) {
			t.Errorf("%.200q with bad rows skipped: got %d requests and the notes %q", test.text, w.Totals().Requests, w.Notes)
		}
	}
}

func TestTimeUnit(t *testing.T) {
	text := nativeRow(1, -1, "1700000000000000", "") + nativeRow(2, 1, "1700000009000000", `,"time_to_parent_chat":1500`)
	requireOutline(t, mustParse(t, text, Options{TimeUnit: time.Microsecond}), "1: 1 10+1 @0s, 2 10+1 @121.5ms")
}

func TestDigestIsOfTheContentAlone(t *testing.T) {
	content := contentOf(t, sample("bailian.jsonl"))
	for _, name := range []string{"a.jsonl", "b.gz", "c.zst"} {
		path := filepath.Join(t.TempDir(), name)
		if err := files.Create(t.Context(), path, func(w io.Writer) error { _, err := io.WriteString(w, content); return err }); err != nil {
			t.Fatal(err)
		}
		w := workload.Reveal(mustOpen(t, path, Options{}))
		if want := fmt.Sprintf("%x", sha256.Sum256([]byte(content))); w.Digest != want || w.Name != path {
			t.Errorf("%s is called %s with the digest %s, want %s", path, w.Name, w.Digest, want)
		}
	}
}

func TestCutOffArchiveIsNoBadRow(t *testing.T) {
	for _, name := range []string{"t.jsonl.gz", "t.jsonl.zst"} {
		path := filepath.Join(t.TempDir(), name)
		if err := mustSynthesize(t, SynthOptions{Sessions: 200}).Save(t.Context(), path); err != nil {
			t.Fatal(err)
		}
		if err := os.Truncate(path, int64(len(contentOf(t, path))*9/10)); err != nil {
			t.Fatal(err)
		}
		for _, skip := range []bool{false, true} {
			if _, err := Open(path, Options{SkipBadRows: skip}); !errors.Is(err, files.ErrCutOff) || !strings.Contains(err.Error(), name) {
				t.Errorf("%s: got %v", name, err)
			}
		}
	}
}

func TestFolderIsOneTrace(t *testing.T) {
	folder := t.TempDir()
	if _, err := Open(folder, Options{}); err == nil || !strings.Contains(err.Error(), "the folder holds no") {
		t.Errorf("an empty folder gave %v", err)
	}
	writeFile(t, folder, "1.jsonl", nativeRow(2, 1, 5, ""))
	writeFile(t, folder, "2.JSON", nativeRow(1, -1, 0, ""))
	writeFile(t, folder, "README.md", "# Notes")
	writeFile(t, folder, "._1.jsonl", "\x00\x05")
	w := workload.Reveal(mustOpen(t, folder, Options{}))
	requireOutline(t, w, "1: 1 10+1 @0s, 2 10+1 @5s")
	if len(w.Notes) != 1 || !strings.HasSuffix(w.Notes[0], ": 2") {
		t.Errorf("got the notes %q", w.Notes)
	}
}

func TestSilentPipeYieldsToCancelling(t *testing.T) {
	pipe := filepath.Join(t.TempDir(), "pipe")
	if err := syscall.Mkfifo(pipe, 0o600); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		// This returns once the trace is being read.
		if writer, err := os.OpenFile(pipe, os.O_WRONLY, 0); err == nil {
			defer writer.Close()
		}
		cancel()
		<-t.Context().Done()
	}()
	out := filepath.Join(filepath.Dir(pipe), "out.jsonl")
	if _, err := Cap(ctx, out, pipe, 1, Options{}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	if entries, _ := os.ReadDir(filepath.Dir(pipe)); len(entries) != 1 {
		t.Errorf("left %v", entries)
	}
}
