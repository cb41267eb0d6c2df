// Package routers_test runs the recipes of docs/routers.md on the real routers.
package routers_test

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/testing/realtest"
	"github.com/turnload/turnload/internal/testing/testenv"
)

func TestMain(m *testing.M) { realtest.Main(m) }

// A recipe is the code blocks under one heading of docs/routers.md.
type recipe struct {
	// files are the YAML blocks, by the name in their first line.
	files map[string]string
	// servers are the shell blocks but the last, which is load.
	servers []string
	load    string
}

func readRecipe(t *testing.T, heading string) recipe {
	t.Helper()
	page := string(testenv.Must(os.ReadFile(filepath.Join(testenv.Root(), "docs", "routers.md"))))
	_, section, _ := strings.Cut(page, "\n## "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n##")
	commands, files := testenv.Examples(section)
	last := len(commands) - 1
	if last < 1 || !strings.HasPrefix(commands[last], "turnload $LOAD ") {
		t.Fatalf("docs/routers.md has no recipe of servers and a load under %q", heading)
	}
	return recipe{files, commands[:last], commands[last]}
}

// A router is a recipe whose servers run.
type router struct {
	recipe
	variables []string
	dir       string
	front     *realtest.Server
}

// start starts the recipe's servers, with the commands of an installed program first on PATH.
func (r recipe) start(t *testing.T, program string, variables ...string) *router {
	t.Helper()
	path := "PATH=" + realtest.Installed(t, program+"/bin") + ":" + os.Getenv("PATH")
	started := &router{recipe: r, variables: append(variables, path), dir: t.TempDir()}
	for name, text := range r.files {
		testenv.WriteFile(t, filepath.Join(started.dir, name), text)
	}
	for i, command := range r.servers {
		cmd := realtest.Shell(command, started.variables...)
		cmd.Dir = started.dir
		server := realtest.Launch(t, cmd)
		if i == 0 {
			started.front = server
		}
	}
	return started
}

// awaitCount waits until a page of the router holds a text so many times.
// A router answers as soon as it knows one worker, and the tests need it to know all.
func (r *router) awaitCount(t *testing.T, url, text string, count int) {
	t.Helper()
	r.front.AwaitThat(t, "the workers at "+url, func() bool {
		response, err := http.Get(url)
		if err != nil {
			return false
		}
		defer response.Body.Close()
		page, err := io.ReadAll(response.Body)
		return err == nil && strings.Count(string(page), text) >= count
	})
}

// With so many sessions, a router that picks at random leaves one of two workers idle once in eight million runs.
const sessions, turns = 24, 3

// replay runs the recipe's load on the usual sessions, with more flags. All its requests must succeed.
func (r *router) replay(t *testing.T, flags string) realtest.Run {
	t.Helper()
	run := r.run(t, 0, "replay "+realtest.Sessions(t, sessions, turns)+" --concurrency 6", flags)
	run.Succeeded(t, sessions*turns)
	return run
}

// run runs the recipe's load as the given command, with more flags, and checks its exit status.
func (r *router) run(t *testing.T, status int, command, flags string) realtest.Run {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "run")
	return realtest.ReadRun(t, dir, r.turnload(t, status, r.load+" "+flags, command+" --out "+dir))
}

func (r *router) turnload(t *testing.T, status int, script, load string) string {
	t.Helper()
	return realtest.Exits(t, status, realtest.Shell(script, append(slices.Clone(r.variables), "LOAD="+load)...))
}
