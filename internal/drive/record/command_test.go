package record

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/turnload/turnload/internal/ingest/recording"
	"github.com/turnload/turnload/internal/testing/testenv"
)

// A command is turnload record in a folder of its own, which is also its home.
type command struct {
	*exec.Cmd
	url    string
	stderr bytes.Buffer
}

// startCommand runs a shell's limits first, if there are any. They may set a port.
func startCommand(t testing.TB, turnload, dir, upstreamURL, limits string) *command {
	c := &command{Cmd: exec.Command("sh", "-c", limits+"\n"+`exec "$0" record --listen "${port:-0}" --upstream "$1" -o traffic.jsonl`, turnload, upstreamURL)}
	c.Dir, c.Env, c.Stderr = dir, []string{"HOME=" + dir}, &c.stderr
	c.url = testenv.Serve(t, c.Cmd, 1)[0]
	return c
}

func (c *command) stop(t testing.TB, signal os.Signal) (status int) {
	equal(t, "error", c.Process.Signal(signal), nil)
	_ = c.Wait() // the status says it
	return c.ProcessState.ExitCode()
}

func awaitLines(t *testing.T, path string, lines int) {
	testenv.Eventually(t, "a row", func() bool { return bytes.Count(testenv.Must(os.ReadFile(path)), []byte("\n")) == lines })
}

func TestCommand(t *testing.T) {
	turnload := testenv.Build(t, "cmd/turnload")
	t.Run("keeps no secret", func(t *testing.T) { keepsNoSecret(t, turnload) })
	t.Run("goes on after a kill", func(t *testing.T) { goesOnAfterAKill(t, turnload) })
	t.Run("outlasts a full disk", func(t *testing.T) { outlastsAFullDisk(t, turnload) })
	t.Run("outlasts a hangup", func(t *testing.T) { outlastsAHangup(t, turnload) })
	t.Run("hands over to the next", func(t *testing.T) { handsOver(t, turnload) })
}

func keepsNoSecret(t *testing.T, turnload string) {
	const secret = "hunter2hunter2"
	plant := strings.NewReplacer("@", secret, "~", strings.Repeat(secret, 30)).Replace
	server := upstream(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Request-Id", secret)
		if strings.HasSuffix(r.URL.Path, "/responses") {
			w.WriteHeader(http.StatusBadRequest)
			fmt.Fprint(w, plant(`{"error":{"message":"@"}}`))
			return
		}
		fmt.Fprint(w, plant(`data: {"id":"@","model":"@","choices":[{"finish_reason":"@","delta":{"content":"@","reasoning":"@",`+
			`"tool_calls":[{"id":"@","function":{"name":"@","arguments":"{\"@\":\"~\"}"}}]}}]}`+"\n\n"), usageEvent)
	})
	dir := t.TempDir()
	c := startCommand(t, turnload, dir, strings.Replace(server, "//", "//"+secret+":"+secret+"@", 1)+"?key="+secret, "")
	bodies := [][2]string{
		{"/@/v1/completions", `{"model":"@","prompt":"~","user":"@"}`},
		{chatRoute, `{"model":"@","user":"@","@":"@","tools":[{"function":{"name":"@","description":"@","parameters":{"@":"@"}}}],"messages":[
			{"role":"system","content":"/home/@"},{"role":"@","name":"@","content":[{"type":"image_url","image_url":{"url":"@"}}]},
			{"role":"assistant","reasoning":"@","content":"@","tool_calls":[{"id":"@","function":{"name":"@","arguments":"@"}}]},
			{"role":"tool","tool_call_id":"@","content":"@"},{"role":"user","content":"~"}]}`},
		{"/v1/messages", `{"model":"@","system":"@","metadata":{"user_id":"user_@_session_@"},"max_tokens":1,"messages":[
			{"role":"assistant","content":[{"type":"thinking","thinking":"@","signature":"@"},{"type":"tool_use","id":"@","name":"@","input":{"@":"@"}}]},
			{"role":"user","content":[{"type":"tool_result","tool_use_id":"@","content":"@"},{"type":"@"}]}]}`},
		{"/v1/responses", `{"model":"@","instructions":"@","prompt_cache_key":"@","input":[{"type":"function_call","call_id":"@","name":"@","arguments":"@"}]}`},
		{"/@/v1/messages", `{"@":@}`},
	}
	var header []string
	for _, name := range []string{"Authorization", "X-Api-Key", "Cookie", "User-Agent", "X-Request-Id", "X-Session-Id", "X-Parent-Session-Id", "X-Codex-Turn-Metadata"} {
		header = append(header, name, secret)
	}
	for _, body := range bodies {
		post(t, c.url+plant(body[0]+"?@=@"), plant(body[1]), header...)
	}
	equal(t, "status", c.stop(t, syscall.SIGTERM), 0)
	if want := "Requests recorded: 4. Dropped: 1 not understood"; !strings.Contains(c.stderr.String(), want) {
		t.Errorf("%q is not in:\n%s", want, &c.stderr)
	}

	outputs := map[string]string{"standard error": c.stderr.String()}
	equal(t, "error", filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			outputs[entry.Name()] = string(testenv.Must(os.ReadFile(path)))
		}
		return err
	}), nil)
	key := strings.TrimSpace(outputs["record.key"])
	equal(t, "outputs", len(outputs), 3)
	delete(outputs, "record.key")
	for name, text := range outputs {
		for _, spelling := range []string{secret[:7], hex.EncodeToString([]byte(secret[:7])), base64.StdEncoding.EncodeToString([]byte(secret[:9])), key[:16]} {
			if strings.Contains(text, spelling) {
				t.Errorf("%s holds %s:\n%s", name, spelling, text)
			}
		}
	}
}

func goesOnAfterAKill(t *testing.T, turnload string) {
	dir, server := t.TempDir(), upstream(t, answerChat)
	path := filepath.Join(dir, "traffic.jsonl")
	for turn, texts := range [][]string{{"a"}, {"a", "b"}} {
		c := startCommand(t, turnload, dir, server, "")
		post(t, c.url+chatRoute, chat(texts...), "X-Session-Id", "s")
		awaitLines(t, path, turn+1)
		c.stop(t, os.Kill)
	}
	rows := readRows(t, path)
	before, after := rows[0].Parts[0], rows[1].Parts[0]
	if before.ID != after.ID || !slices.Equal(before.Chunks, after.Chunks) || rows[0].Session != rows[1].Session {
		t.Errorf("the second turn does not extend the first: %+v", rows)
	}
}

// A limit on the size of files stands in for the disk. It leaves room for small rows only.
func outlastsAFullDisk(t *testing.T, turnload string) {
	dir := t.TempDir()
	path, large := filepath.Join(dir, "traffic.jsonl"), strings.Repeat("x", 100_000)
	c := startCommand(t, turnload, dir, upstream(t, answerChat), "ulimit -f 4")
	for i, texts := range [][]string{{"a", large}, {"a", "b"}} {
		_, answer := post(t, c.url+chatRoute, chat(texts...))
		equal(t, "answer", answer, chatStream)
		awaitLines(t, path, i+1)
	}
	equal(t, "status", c.stop(t, syscall.SIGTERM), 1)
	rows := readRows(t, path)
	equal(t, "the first row", fmt.Sprint(rows[0].DroppedRows, rows[0].DropCause), "1"+recording.DropWrite)
	equal(t, "base and parts of the next", fmt.Sprint(rows[1].Base, len(rows[1].Parts)), "0 2")
}

func outlastsAHangup(t *testing.T, turnload string) {
	dir := t.TempDir()
	path, c := filepath.Join(dir, "traffic.jsonl"), startCommand(t, turnload, dir, upstream(t, answerChat), "")
	equal(t, "error", os.Rename(path, path+".1"), nil)
	equal(t, "error", c.Process.Signal(syscall.SIGHUP), nil)
	testenv.Eventually(t, "a new file", func() bool { _, err := os.Stat(path); return err == nil })
	post(t, c.url+chatRoute, chat("a"))
	equal(t, "status", c.stop(t, syscall.SIGTERM), 0)
	equal(t, "rows", len(readRows(t, path)), 1)
}

func handsOver(t *testing.T, turnload string) {
	dir, finish := t.TempDir(), make(chan struct{})
	server := upstream(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.RawQuery == "slow" {
			fmt.Fprint(w, tokenEvent)
			w.(http.Flusher).Flush()
			select {
			case <-finish:
			case <-t.Context().Done():
			}
		}
		answerChat(w, r)
	})
	old := startCommand(t, turnload, dir, server, "")
	stream := testenv.Must(send(t.Context(), old.url+chatRoute+"?slow", chat("a")))
	defer stream.Body.Close()

	// The next one may well come up before the signal is handled.
	time.AfterFunc(100*time.Millisecond, func() { _ = old.Process.Signal(syscall.SIGTERM) }) // a failure shows in the next line
	next := startCommand(t, turnload, dir, server, "port="+strings.TrimPrefix(old.url, "http://"))
	post(t, old.url+chatRoute, chat("b"))
	close(finish)
	equal(t, "the open stream", string(testenv.Must(io.ReadAll(stream.Body))), tokenEvent+chatStream)
	equal(t, "error of the old one", old.Wait(), nil)
	post(t, old.url+chatRoute, chat("b", "c"))
	equal(t, "status", next.stop(t, syscall.SIGTERM), 0)
	path := filepath.Join(dir, "traffic.jsonl")
	equal(t, "rows and requests", [2]int{len(readRows(t, path)), statsOf(t, path).Requests}, [2]int{3, 3})
}
