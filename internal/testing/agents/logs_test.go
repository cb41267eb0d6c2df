package agents

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/ingest/formats"
	"github.com/turnload/turnload/internal/testing/realtest"
	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/internal/workload"
)

// requireRequests checks that a trace has just some answers, and the kind of each, in their order: T starts a task,
// m is another main turn, s is a subagent's and c is a side call.
func requireRequests(t *testing.T, path string, want []answer, kinds string) {
	t.Helper()
	trace, err := formats.Open(t.Context(), path, formats.Options{})
	if err != nil {
		t.Fatal(err)
	}
	requests := trace.InTimeOrder()
	slices.SortFunc(requests, func(a, b workload.Request) int { return cmp.Compare(a.Output, b.Output) })
	got := ""
	for _, r := range requests {
		if r.StartsTask {
			got += "T"
		} else {
			got += map[workload.Class]string{workload.Main: "m", workload.Subagent: "s", workload.SideCall: "c"}[r.Class]
		}
	}
	same := slices.EqualFunc(requests, want, func(r workload.Request, a answer) bool { return r.Input == a.input && r.Output == a.output })
	if !same || got != kinds {
		t.Errorf("%s has the requests %s, want %s; its counts are the server's: %v; the server answered %v; the notes are %q", path, got, kinds, same, want, trace.Notes)
	}
}

func TestRealOpenCodeLogsAllButTitles(t *testing.T) {
	realtest.Installed(t, "agents/bin/node")
	server := newScript(t, "task", fmt.Sprintf(`{"description":"look","subagent_type":"general","prompt":%q}`, subagentPrompt))
	recorder, url, recording := record(t, server.url)
	u := newOpenCodeUser(t, "@ai-sdk/openai-compatible", url)
	data := filepath.Join(u.home, openCodeData)

	u.run(t, "opencode", "run", "DELEGATE this")
	// The title is asked for beside the first turn, so either may be answered first.
	title := slices.IndexFunc(server.answers(), func(a answer) bool { return !a.hasTools })
	logged := func() []answer { return slices.Delete(slices.Clone(server.answers()), title, title+1) }
	u.run(t, "opencode", "run", "--continue", "Use a TOOL, with a FULL context")
	realtest.Exits(t, 1, u.command(t, "opencode", "run", "--continue", "REFUSE this"))
	const beforeFork = "Tssm" + "Tmm" // the second task has a summary in its middle

	fork := realtest.Launch(t, u.command(t, "opencode", "run", "--continue", "--fork", "WAIT for this"))
	fork.AwaitThat(t, "the fork's request", func() bool { return len(server.waiting) > 0 })
	requireRequests(t, data, logged(), beforeFork) // while OpenCode has its database open
	close(server.resume)
	fork.Wait()
	recorder.Stop()

	requireRequests(t, data, logged(), beforeFork+"T")
	requireRequests(t, recording, server.answers(), beforeFork[:title]+"c"+beforeFork[title:]+"T")

	// Nothing lists subagents, but their parent's export names them.
	export := func(ids []string) {
		for _, id := range ids {
			u.write(t, "exports/"+id+".json", string(testenv.Must(u.command(t, "opencode", "export", id).Output())))
		}
	}
	idsIn := func(text []byte) []string {
		return slices.Compact(slices.Sorted(slices.Values(regexp.MustCompile(`ses_\w+`).FindAllString(string(text), -1))))
	}
	listed := idsIn(testenv.Must(u.command(t, "opencode", "session", "list").Output()))
	export(listed)
	export(slices.DeleteFunc(idsIn(testenv.Must(os.ReadFile(filepath.Join(u.home, "exports", listed[0]+".json")))), func(id string) bool { return slices.Contains(listed, id) }))
	requireRequests(t, filepath.Join(u.home, "exports"), logged(), beforeFork+"T")
	requireRequests(t, u.home, logged(), beforeFork+"T")
}

func TestRealPiLogsAllButSummaries(t *testing.T) {
	extension := realtest.Installed(t, "agents/node_modules/@mariozechner/pi-coding-agent/examples/extensions/subagent/index.ts")
	server := newScript(t, "subagent", fmt.Sprintf(`{"agent":"scout","task":%q}`, subagentPrompt))
	recorder, url, recording := record(t, server.url)
	u := newPiUser(t, "openai-completions", url+"/v1")
	u.write(t, ".pi/agent/agents/scout.md", "---\nname: scout\ndescription: looks around\n---\nLook around.\n")

	u.run(t, "pi", "--extension", extension, "-p", "DELEGATE this", "REFUSE this", "Use a TOOL", "Answer with a FULL context")
	u.run(t, "pi", "--continue", "-p", "Use a TOOL again")
	original := testenv.Must(filepath.Glob(filepath.Join(u.home, ".pi/agent/sessions/*/*.jsonl")))[0]
	u.run(t, "pi", "--fork", original, "-p", "Answer in a fork")
	recorder.Stop()

	logged := slices.DeleteFunc(slices.Clone(server.answers()), func(a answer) bool { return !a.hasTools })
	summaries := len(server.answers()) - len(logged)
	if summaries == 0 {
		t.Error("pi has asked for no summary")
	}
	requireRequests(t, filepath.Join(u.home, ".pi"), logged, "Tssm"+"Tm"+"T"+"Tm"+"T")
	requireRequests(t, recording, server.answers(), "Tssm"+"Tm"+"T"+strings.Repeat("m", summaries)+"Tm"+"T")
}
