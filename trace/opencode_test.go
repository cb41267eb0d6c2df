package trace

import (
	"database/sql"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/internal/workload"
)

// An openCodeStore holds sessions, messages and parts under the names of the files that older versions kept.
type openCodeStore struct {
	session string
	rows    map[string]fields
}

func (s *openCodeStore) start(id, parent string, second float64) *openCodeStore {
	if s.session = "ses_" + id; s.rows == nil {
		s.rows = map[string]fields{}
	}
	s.rows["session/global/"+s.session] = fields{"id": s.session, "projectID": "global", "parentID": parent, "time": fields{"created": logMillis(second)}}
	return s
}

func (s *openCodeStore) message(second float64, info fields, parts ...fields) *openCodeStore {
	id := fmt.Sprintf("msg_%03d", len(s.rows))
	s.rows["message/"+s.session+"/"+id] = fields{"id": id, "sessionID": s.session, "time": fields{"created": logMillis(second)}}.with(info)
	for _, part := range parts {
		partID := fmt.Sprintf("prt_%03d", len(s.rows))
		s.rows["part/"+id+"/"+partID] = part.with(fields{"id": partID, "sessionID": s.session, "messageID": id})
	}
	return s
}

func (s *openCodeStore) user(second float64, part fields) *openCodeStore {
	return s.message(second, fields{"role": "user"}, fields{"type": "text"}.with(part))
}

func openCodeStep(input int, changes fields) fields {
	return fields{"type": "step-finish", "tokens": fields{"input": input - 96, "output": 8, "cache": fields{"read": 64, "write": 32}}.with(changes)}
}

func openCodeTool(start, end float64, metadata fields) fields {
	return fields{"type": "tool", "state": fields{"metadata": metadata, "time": fields{"start": logMillis(start), "end": logMillis(end)}}}
}

// reply adds a request that takes a second.
func (s *openCodeStore) reply(second float64, input int, info fields) *openCodeStore {
	return s.message(second, fields{"role": "assistant"}.with(info), fields{"type": "text", "time": fields{"end": logMillis(second + 1)}}, openCodeStep(input, nil))
}

func (s *openCodeStore) files() map[string]string {
	contents := map[string]string{"auth.json": `{"key":"SECRET"}`, "log/opencode.log": "INFO started\n"}
	for name, row := range s.rows {
		contents["storage/"+name+".json"] = toJSON(row)
	}
	return contents
}

// database writes the rows into the write-ahead log of a database, which stays open until the test ends.
func (s *openCodeStore) database(t *testing.T, folder string) *sql.DB {
	db := testenv.Must(sql.Open("sqlite", filepath.Join(folder, "opencode.db")))
	t.Cleanup(func() { db.Close() })
	testenv.Must(db.Exec(`PRAGMA journal_mode = WAL; CREATE TABLE session (id, project_id, parent_id, time_created);
		CREATE TABLE message (id, session_id, data); CREATE TABLE part (id, message_id, session_id, data)`))
	for name, row := range s.rows {
		data := maps.Clone(row)
		maps.DeleteFunc(data, func(key string, _ any) bool { return key == "id" || key == "sessionID" || key == "messageID" })
		switch table, _, _ := strings.Cut(name, "/"); table {
		case "session":
			testenv.Must(db.Exec(`INSERT INTO session VALUES (?, 'global', nullif(?, ''), ?)`, row["id"], row["parentID"], row["time"].(fields)["created"]))
		case "message":
			testenv.Must(db.Exec(`INSERT INTO message VALUES (?, ?, ?)`, row["id"], row["sessionID"], toJSON(data)))
		default:
			testenv.Must(db.Exec(`INSERT INTO part VALUES (?, ?, ?, ?)`, row["id"], row["messageID"], row["sessionID"], toJSON(data)))
		}
	}
	return db
}

func contentsOf(t *testing.T, folder string) map[string]string {
	contents := map[string]string{}
	for _, entry := range testenv.Must(os.ReadDir(folder)) {
		contents[entry.Name()] = contentOf(t, filepath.Join(folder, entry.Name()))
	}
	return contents
}

// busyOpenCode has a subagent that its parent waits for, one that it does not, and a fork.
func busyOpenCode() *openCodeStore {
	first := func(s *openCodeStore) *openCodeStore {
		return s.user(0, nil).message(0, fields{"role": "assistant"},
			openCodeTool(1, 5, fields{"sessionId": "ses_b"}), openCodeTool(1, 1, fields{"sessionId": "ses_c", "background": true}), openCodeStep(640, nil))
	}
	s := first(new(openCodeStore).start("z", "", 0)).reply(5, 1280, nil)
	s.start("b", "ses_z", 1).user(2, nil).reply(2, 320, nil).start("c", "ses_z", 1).user(3, nil).reply(3, 384, nil)
	return first(s.start("fork", "", 20)).user(20, nil).reply(20, 1920, nil)
}

func requireBusyOpenCode(t *testing.T, path string) {
	t.Helper()
	w := workload.Reveal(mustOpen(t, path, Options{}))
	requireOutline(t, w, "s1: 1 640+8 @0s, 4 1280+8 @5s* awaits[0]", "s1/agent1: 2 320+8 @2s", "s1/agent2: 3 384+8 @3s", "s2: 5 1920+8 @20s")
	requireKinds(t, w, "TssmT")
	if service := w.Sessions[0].Turns[0].Service.Seconds(); service != 1 || w.People != 0 {
		t.Errorf("the first request took %v s, want 1 without its tools; got %d people", service, w.People)
	}
}

func TestOpenCodesFilesAndDatabaseCountOnce(t *testing.T) {
	folder := writeTree(t, busyOpenCode().files())
	requireBusyOpenCode(t, filepath.Join(folder, "storage"))
	busyOpenCode().database(t, folder)
	requireBusyOpenCode(t, folder)
}

func TestReadingOpenCodesDatabaseChangesNoFile(t *testing.T) {
	folder := t.TempDir()
	db := busyOpenCode().database(t, folder)
	open := contentsOf(t, folder)
	withoutIndex := maps.Clone(open)
	delete(withoutIndex, "opencode.db-shm")
	db.Close()
	closed := contentsOf(t, folder)
	if len(open) != 3 || len(closed) != 1 {
		t.Fatalf("got %d files while open and %d when closed, want 3 and 1", len(open), len(closed))
	}
	for name, contents := range map[string]map[string]string{
		"killed": open, "without its index": withoutIndex, "closed": closed, "with an empty log": {"opencode.db": closed["opencode.db"], "opencode.db-wal": ""},
	} {
		t.Run(name, func(t *testing.T) {
			copied := filepath.Join(t.TempDir(), "a #1 ?%41")
			if err := os.Rename(writeTree(t, contents), copied); err != nil {
				t.Fatal(err)
			}
			requireBusyOpenCode(t, copied)
			requireBusyOpenCode(t, filepath.Join(copied, "opencode.db"))
			if !maps.Equal(contentsOf(t, copied), contents) {
				t.Error("the folder has changed")
			}
		})
	}
}

func TestOtherAndDamagedDatabases(t *testing.T) {
	folder := writeTree(t, map[string]string{"pi.jsonl": contentOf(t, sample("pi.jsonl"))})
	other := testenv.Must(sql.Open("sqlite", filepath.Join(folder, "state.db")))
	testenv.Must(other.Exec(`CREATE TABLE session (id)`))
	other.Close()
	requireNote(t, workload.Reveal(mustOpen(t, folder, Options{})), "not logs: 1")
	if _, err := Open(filepath.Join(folder, "state.db"), Options{}); err == nil || !strings.Contains(err.Error(), "not OpenCode's") {
		t.Errorf("got %v for another program's database", err)
	}
	busyOpenCode().database(t, folder).Close()
	whole := contentOf(t, filepath.Join(folder, "opencode.db"))
	writeFile(t, folder, "opencode.db", whole[:len(whole)/2])
	if _, err := Open(folder, Options{}); err == nil || !strings.Contains(err.Error(), "opencode.db: OpenCode's database cannot be read") {
		t.Errorf("got %v for a database that is cut off", err)
	}
}

func TestOpenCodesReasoningCountsOnce(t *testing.T) {
	for _, tokens := range []fields{
		{"output": 30, "reasoning": 20, "total": 690}, {"output": 50, "reasoning": 20, "total": 690}, {"output": 50, "reasoning": 20}, {"output": 10, "reasoning": 40},
	} {
		s := new(openCodeStore).start("a", "", 0).message(0, fields{"role": "assistant"}, openCodeStep(640, tokens))
		if got := lengths(openTree(t, s.files())); got != "640+50" {
			t.Errorf("%v: got %s, want 640+50", tokens, got)
		}
	}
}

func TestTasksInOpenCode(t *testing.T) {
	synthetic, summary := fields{"synthetic": true}, fields{"summary": true}
	refused := fields{"role": "assistant", "error": fields{"name": "APIError"}}
	for want, play := range map[string]func(*openCodeStore){
		"TT": func(s *openCodeStore) { s.user(30, nil).message(30, refused).user(31, synthetic).reply(31, 700, nil) },
		"Tm": func(s *openCodeStore) { // a command that the user ran, and a subagent's report
			s.user(30, synthetic).message(30, fields{"role": "assistant"}, openCodeTool(30, 31, nil)).user(32, synthetic).reply(32, 700, nil)
		},
		"Tmm": func(s *openCodeStore) { // the prompt is repeated after the summary
			s.user(2, fields{"type": "compaction", "auto": true, "overflow": true}).reply(2, 700, summary).user(3, nil).reply(3, 200, nil)
		},
		"TTT": func(s *openCodeStore) {
			s.user(30, fields{"type": "compaction", "auto": false}).reply(30, 700, summary).user(60, nil).reply(60, 200, nil)
		},
		"TTm": func(s *openCodeStore) { // a whole loop in one message
			s.user(30, nil).message(30, fields{"role": "assistant"}, openCodeTool(31, 35, nil), openCodeStep(700, nil), openCodeTool(36, 37, nil), openCodeStep(800, nil))
		},
	} {
		s := new(openCodeStore).start("a", "", 0).user(0, nil).reply(0, 640, nil)
		play(s)
		requireKinds(t, openTree(t, s.files()), want)
	}
}
