package record

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/valyala/fasthttp"

	"github.com/turnload/turnload/internal/files"
	"github.com/turnload/turnload/internal/ingest/recording"
	"github.com/turnload/turnload/internal/testing/testenv"
)

func TestNoRowIsLostWhenTheFileIsRotated(t *testing.T) {
	const foreign = `{"timestamp":0,"input_length":1,"output_length":1}` + "\n"
	read := func(path string) []byte { return testenv.Must(os.ReadFile(path)) }
	pack := func(from, to string) error { return os.WriteFile(to, fasthttp.AppendGzipBytes(nil, read(from)), 0o600) }
	// Each rotation calls more at the worst moment, and it records five requests.
	for name, rotate := range map[string]func(path string, more func()) error{
		"renamed": func(path string, more func()) error {
			defer more()
			return os.Rename(path, path+".1")
		},
		"renamed and made anew": func(path string, more func()) error {
			defer more()
			return errors.Join(os.Rename(path, path+".1"), os.WriteFile(path, nil, 0o644))
		},
		"renamed, packed and removed": func(path string, more func()) error {
			defer more()
			return errors.Join(os.Rename(path, path+".1"), pack(path+".1", path+".1.gz"), os.Remove(path+".1"))
		},
		"packed and removed": func(path string, more func()) error {
			err := pack(path, path+".gz")
			more()
			return errors.Join(err, os.Remove(path))
		},
		"copied and emptied": func(path string, more func()) error {
			err := os.WriteFile(path+".1", read(path), 0o600)
			more()
			return errors.Join(err, os.Truncate(path, 0))
		},
		"replaced by a trace": func(path string, more func()) error {
			defer more()
			return errors.Join(os.WriteFile(path+".new", []byte(foreign), 0o600), os.Rename(path+".new", path))
		},
		"overwritten by a trace": func(path string, more func()) error {
			defer more()
			file := testenv.Must(os.OpenFile(path, os.O_WRONLY, 0))
			_, err := file.WriteString(foreign)
			return errors.Join(err, file.Truncate(int64(len(foreign))), file.Close())
		},
	} {
		t.Run(name, func(t *testing.T) {
			path := newPath(t)
			r := open(t, path)
			var texts []string
			more := func() {
				for range 5 {
					texts = append(texts, strings.Repeat("x", 1000))
					observe(r, texts...)
				}
				testenv.Eventually(t, "the rows", func() bool { return r.Counts().Recorded == len(texts) })
			}
			more()
			equal(t, "error", rotate(path, more), nil)
			more()
			equal(t, "error", r.Close(), nil)

			if strings.HasSuffix(name, "by a trace") {
				equal(t, "the trace", string(read(path)), foreign)
				equal(t, "error", os.Remove(path), nil)
			}
			for _, file := range testenv.Must(filepath.Glob(filepath.Join(filepath.Dir(path), "*"))) {
				equal(t, "mode of "+file, modeOf(file), 0o600)
				if notes := statsOf(t, file).Notes; slices.ContainsFunc(notes, func(note string) bool { return strings.Contains(note, "missing") }) {
					t.Errorf("%s does not stand alone: %q", file, notes)
				}
			}
			together := statsOf(t, filepath.Dir(path))
			equal(t, "requests and tokens", [2]int{together.Requests, int(together.InputTokens)}, [2]int{15, 250 * 15 * 16 / 2})
		})
	}
}

func TestRowsThatACopyHoldsAreNotWrittenAgain(t *testing.T) {
	path := newPath(t)
	r := open(t, path)
	observe(r, "a")
	testenv.Eventually(t, "a row", func() bool { return r.Counts().Recorded == 1 })
	packed := fasthttp.AppendGzipBytes(nil, testenv.Must(os.ReadFile(path)))
	equal(t, "error", errors.Join(os.WriteFile(filepath.Join(filepath.Dir(path), "copy.gz"), packed, 0o600), os.Truncate(path, 0)), nil)
	observe(r, "a", "b")
	equal(t, "error", r.Close(), nil)
	rows := readRows(t, path)
	equal(t, "rows, and parts of the first", [2]int{len(rows), len(rows[0].Parts)}, [2]int{1, 2})
}

func TestEmptyingIsNoticedAlsoAfterALaterRow(t *testing.T) {
	path := newPath(t)
	f := testenv.Must(openFile(path, 1))
	defer f.Close()
	write := func(id recording.Hash) error {
		return files.WriteJSONLine(f, recording.Row{Version: recording.Version, KeyID: 1, ID: id})
	}
	equal(t, "error", errors.Join(write(1), write(2)), nil)
	equal(t, "fate before", f.state(), inPlace)
	equal(t, "error", errors.Join(os.Truncate(path, 0), write(3), write(4), write(5)), nil)
	equal(t, "fate", f.state(), overwritten)
}
