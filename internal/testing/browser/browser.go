// Package browser opens turnload's pages in Chromium, and checks what holds for all of them.
package browser

import (
	"bytes"
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"html"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/turnload/turnload/internal/testing/testenv"
)

//go:embed inspect.js
var inspect string

// A Medium is the style of the frame in which a page is opened.
type Medium string

// The media.
const (
	Desktop   Medium = "width: 1280px; height: 800px"
	DarkPhone Medium = "width: 360px; height: 800px; color-scheme: dark"
	// Paper is A4 less its margins, with the page's rules for printing.
	Paper Medium = "width: 703px; height: 1032px"
)

// A Visit is one page in one medium.
type Visit struct {
	Name, Path string
	Medium     Medium
	// Script, if any, is the body of an async function that may call check(what, holds).
	Script string
}

// Seen is what a visit showed.
type Seen struct {
	Charts int
	// FirstScreen is the text that needs no scrolling, and Text all of it.
	FirstScreen, Text string
	// Tone is the verdict's: "good", "bad", "doubtful" or "".
	Tone   string
	Dark   bool
	Faults []string
}

// Open makes all visits in one browser, which is slow to start. It fails the test on a console
// message, an empty chart, markup from a run's text, anything cut off, or a failed check.
func Open(t testing.TB, visits ...Visit) []Seen {
	t.Helper()
	chromium, dir := testenv.Program(t, "chromium"), t.TempDir()
	// Each frame leaves what it saw in its place, and the title holds them all.
	host := `<meta charset="utf-8"><script>const seen = [];
		onmessage = ({ data }) => { seen[data.index] = data; document.title = JSON.stringify(seen); };</script>`
	for i, visit := range visits {
		page := string(testenv.Must(os.ReadFile(visit.Path)))
		if visit.Medium == Paper {
			page = strings.NewReplacer("@media print", "@media all", "@media screen", "@media print").Replace(page)
		}
		page += fmt.Sprintf("<script>%s\ninspect(%d, %t, async (check) => {%s});</script>", inspect, i, visit.Medium == Paper, visit.Script)
		testenv.WriteFile(t, filepath.Join(dir, fmt.Sprint(i, ".html")), page)
		host += fmt.Sprintf(`<iframe src="%d.html" style="position: fixed; top: 0; left: 0; border: 0; %s"></iframe>`, i, visit.Medium)
	}
	title := titleOf(t, chromium, testenv.WriteFile(t, filepath.Join(dir, "host.html"), host))
	var seen []Seen
	if err := json.Unmarshal([]byte(title), &seen); err != nil || len(seen) != len(visits) {
		t.Fatalf("%d of %d pages answered: %v", len(seen), len(visits), err)
	}
	for i, s := range seen {
		if len(s.Faults) > 0 || s.Text == "" || s.Dark != (visits[i].Medium == DarkPhone) {
			t.Errorf("%s (%s) lacks %q; %d bytes of text, dark: %t", visits[i].Name, visits[i].Medium, s.Faults, len(s.Text), s.Dark)
		}
	}
	return seen
}

// titleOf returns the title that a page has once its timers have run.
func titleOf(t testing.TB, chromium, path string) string {
	t.Helper()
	args := strings.Fields(`--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update
		--disable-sync --hide-scrollbars --allow-file-access-from-files --enable-logging=stderr --window-size=1300,1200 --virtual-time-budget=5000 --dump-dom`)
	args = append(args, "--host-resolver-rules=MAP * ~NOTFOUND", "--user-data-dir="+t.TempDir())
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox")
	}
	ctx, cancel := context.WithTimeout(t.Context(), 4*time.Minute)
	defer cancel()
	var log bytes.Buffer
	browser := exec.CommandContext(ctx, chromium, append(args, "file://"+path)...)
	browser.Stderr = &log
	dom, err := browser.Output()
	for line := range strings.Lines(log.String()) {
		// Chromium's own pages write there too.
		if strings.Contains(line, ":CONSOLE") && !strings.Contains(line, "source: chrome") {
			t.Errorf("the console says: %s", line)
		}
	}
	title := regexp.MustCompile(`<title>(.*)</title>`).FindSubmatch(dom)
	if err != nil || title == nil {
		t.Fatalf("no page answered: %v\n%s", err, &log)
	}
	return html.UnescapeString(string(title[1]))
}
