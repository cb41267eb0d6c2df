package trace

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/workload"
)

// requirePeople checks the person of each session, and that no output has a name.
func requirePeople(t *testing.T, trace *Trace, want string) {
	t.Helper()
	got, w := "", workload.Reveal(trace)
	for _, s := range w.Sessions {
		got += fmt.Sprint(s.Person)
	}
	if got != want {
		t.Errorf("got the people %s, want %s", got, want)
	}
	if output := native(t, w) + toJSON(trace.Stats()); strings.Contains(output, "SECRET") {
		t.Errorf("a name is in %s", output)
	}
}

func TestPeopleFromFolders(t *testing.T) {
	for _, test := range []struct{ named, files, want string }{
		{"team", "team/SECRET1/.claude/projects/-app/a team/SECRET2/projects/-app/b team/SECRET3/c team/SECRET1/.codex/sessions/2026/05/04/d", "1231"},
		{"team", "team/pi/.pi/agent/sessions/--app--/a team/claude/.claude/projects/-app/b", "12"},
		{"team", "team/1001/a team/1002/b", "12"},
		{"team", "team/01/sessions/2026/05/04/a team/02/2026/05/04/b", "12"},
		{"team", "team/pia/a team/claudette/b team/user-1/c team/dev_02/d", "1234"},
		{"sessions", "sessions/SECRET1/a sessions/SECRET2/b", "12"},
		{"projects", "projects/SECRET1/-app/a projects/SECRET2/projects/app/b", "12"},

		{"", ".claude/projects/-app/a .codex/sessions/2026/05/04/b work/c", "000"},
		{".claude", ".claude/projects/-app/a .claude/projects/-web/b", "00"},
		{".claude/projects", ".claude/projects/app/a .claude/projects/web/b", "00"},
		{"projects", "projects/app/a projects/web/b/subagents/c", "00"},
		{"copy", "copy/-home-app/a copy/C--web/b", "00"},
		{"-app", "-app/first/subagents/a -app/second/subagents/b", "00"},
		{"codex", "codex/sessions/2026/05/04/a codex/archived_sessions/b", "00"},
		{"sessions", "sessions/2026/12/31/a sessions/2027/01/01/b", "00"},
		{"2026", "2026/05/31/a 2026/06/01/b", "00"},
		{"05", "05/30/a 05/31/b", "00"},
		{"sessions", "sessions/--app--/a sessions/--web--/b", "00"},
		{"mine", "mine/claude/-app/a mine/codex/2026/05/04/b", "00"},
		{"mine", "mine/claude-code-newer/a mine/Codex_old/b", "00"},
		{"mine", "mine/2026-05-04/a mine/2026-05-05/b", "00"},
		{"mine", "mine/host1/a mine/host2/b", "00"},
		{"mine", "mine/export/SECRET1/a mine/export/SECRET2/b", "00"},
		{"mine", "mine/a mine/first/b mine/second/c", "000"},
	} {
		t.Run(test.files, func(t *testing.T) {
			contents := map[string]string{}
			for i, name := range strings.Fields(test.files) {
				contents[name+".jsonl"] = claudeSession(fmt.Sprint(i)).turn(float64(10*i), fmt.Sprint(i), 1000).String()
			}
			folder := filepath.Join(writeTree(t, contents), test.named)
			requirePeople(t, mustOpen(t, folder, Options{}), test.want)
			t.Chdir(folder)
			requirePeople(t, mustOpen(t, ".", Options{}), test.want)
		})
	}
}

func TestPeopleFromLiteLLM(t *testing.T) {
	claudeCode := func(machine, session int) fields {
		return fields{"user": "SECRET", "end_user": fmt.Sprintf("user_%064x_account__session_%d", machine, session)}
	}
	newer := func(session int) fields {
		return fields{"end_user": toJSON(fields{"device_id": "SECRET", "account_uuid": "", "session_id": session})}
	}
	for want, rows := range map[string][]fields{
		"121":   {{"user": "SECRET1"}, {"metadata": fields{"user_api_key_user_id": "SECRET2"}}, {"user": "SECRET1", "end_user": ""}},
		"12":    {{"user": "service", "end_user": "SECRET1"}, {"user": "service", "end_user": 7}},
		"000":   {{"user": "default_user_id"}, {"user": ""}, {"user": fields{"id": 1}}},
		"1111":  {claudeCode(1, 1), claudeCode(1, 2), claudeCode(2, 3), {"user": "SECRET"}},
		"12341": {claudeCode(1, 1), claudeCode(2, 2), claudeCode(3, 3), claudeCode(4, 4), claudeCode(1, 5)},
		"00":    {{"user": "SECRET"}, {}},
		"11":    {newer(1), newer(2)},
	} {
		// The log's own field goes before the folders.
		contents := map[string]string{}
		for i, row := range rows {
			folder := "all"
			if want[0] != '0' {
				folder = fmt.Sprint("part", i%2)
			}
			contents[folder+"/log.jsonl"] += spendRow(float64(10*i), 100, 8, row.with(fields{"session_id": i}))
		}
		requirePeople(t, mustOpen(t, writeTree(t, contents), Options{}), want)
	}
}

func TestPeopleFromSpans(t *testing.T) {
	span := func(id string, second float64, attributes fields) string {
		return chatSpan(id, "around "+id, second, second+1, counts(100, 8).with(fields{"trace": id}).with(attributes))
	}
	onResource := strings.Replace(span("d", 30, nil), `"scopeSpans"`, `"resource":{"attributes":[{"key":"enduser.id","value":{"stringValue":"SECRET3"}}]},"scopeSpans"`, 1)
	log := span("a", 0, fields{"user.id": "SECRET1"}) + span("b", 10, fields{"user.id": "machine", "user.email": "SECRET2"}) +
		span("c", 20, nil) + chatSpan("around c", "", 19, 22, fields{"trace": "c", "user.id": "SECRET1"}) + onResource
	requirePeople(t, mustOpen(t, writeFile(t, t.TempDir(), "spans.jsonl", log), Options{}), "1213")
}
