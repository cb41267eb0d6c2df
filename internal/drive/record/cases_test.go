package record

import (
	"encoding/json"
	"fmt"
	"io"
	"math"
	"net/http"
	"os"
	"testing"

	"github.com/turnload/turnload/internal/files"
	"github.com/turnload/turnload/internal/ingest/recording"
	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/internal/workload/describe"
)

// A scripted is a request, and its answer as events or as a whole reply.
type scripted struct {
	Path    string
	Headers map[string]string
	Body    json.RawMessage
	Events  []json.RawMessage
	Reply   json.RawMessage
}

// play sends requests through a recorder, one after the other, and describes its recording.
func play(t *testing.T, path string, script ...scripted) describe.Stats {
	next := make(chan scripted, 1)
	tap := startTap(t, upstream(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body) // a client that leaves shows in the test
		s := <-next
		for _, event := range s.Events {
			fmt.Fprintf(w, "data: %s\n\n", event)
		}
		fmt.Fprintf(w, "%s", s.Reply)
	}), path)
	for _, s := range script {
		var header []string
		for name, value := range s.Headers {
			header = append(header, name, value)
		}
		next <- s
		post(t, tap.url+s.Path, string(s.Body), header...)
	}
	equal(t, "error", tap.stop(), nil)
	return statsOf(t, path)
}

func TestCapturedExchangesGiveTheirTrueFigures(t *testing.T) {
	var truths map[string]map[string]json.RawMessage
	equal(t, "error", json.Unmarshal(testenv.Must(os.ReadFile(testenv.Shared(t, "cases/truth.json"))), &truths), nil)
	for _, name := range []string{"usage-in-stop", "input-includes-cache", "previous-response", "compact"} {
		for _, withHeaders := range []bool{true, false} {
			name := name + ".wire.jsonl"
			file := testenv.Must(os.Open(testenv.Shared(t, "cases/"+name)))
			var script []scripted
			for s, err := range files.ReadJSONLines[scripted](file, nil) {
				equal(t, "error", err, nil)
				if !withHeaders {
					s.Headers = nil
				}
				script = append(script, s)
			}
			file.Close()

			var figures map[string]json.RawMessage
			equal(t, "error", json.Unmarshal(testenv.Must(json.Marshal(play(t, newPath(t), script...))), &figures), nil)
			equal(t, name+" has a truth", len(truths[name]) > 0, true)
			for key, truth := range truths[name] {
				var got, want float64
				if json.Unmarshal(figures[key], &got) != nil || json.Unmarshal(truth, &want) != nil || math.Abs(got-want) > 0.001 {
					t.Errorf("%s, with headers %v: %s = %s, want %s", name, withHeaders, key, figures[key], truth)
				}
			}
		}
	}
}

// response returns an unstreamed exchange of Responses in which every message has 256 tokens.
func response(path, id, members string, promptTokens int) scripted {
	text := fmt.Sprintf("%-1024s", id)
	return scripted{
		Path: path, Body: fmt.Appendf(nil, `{"model":"m",%s"input":%q}`, members, text),
		Reply: fmt.Appendf(nil, `{"id":%q,"status":"completed","output":[{"type":"message","content":[{"type":"output_text","text":%q}]}],`+
			`"usage":{"input_tokens":%d,"output_tokens":256}}`, id, text, promptTokens),
	}
}

func TestStoredHistoriesAreFollowedAcrossARestart(t *testing.T) {
	const route = "/v1/responses"
	path := newPath(t)
	play(t, path, response(route, "a1", "", 256), response(route, "b1", `"conversation":"b",`, 256))
	stats := play(t, path,
		response(route, "a2", `"previous_response_id":"a1",`, 768),
		response(route, "b2", `"conversation":{"id":"b"},`, 768),
		response(route+"/compact", "a3", `"previous_response_id":"a2","store":false,`, 1280))
	equal(t, "requests, sessions and hits", fmt.Sprint(stats.Requests, *stats.Sessions, *stats.IdealHitTokens), fmt.Sprint(5, 2, 256+256+768))
	last := readRows(t, path)[4]
	equal(t, "what is kept of a reply that is not stored", fmt.Sprint(last.Response, len(last.ReplyParts)), "0 0")
}

func TestEveryRequestThatGeneratesHasARowOrIsCounted(t *testing.T) {
	message := scripted{
		Body:  []byte(`{"max_tokens":9,"messages":[{"role":"user","content":"hi"}]}`),
		Reply: []byte(`{"type":"message","content":[{"type":"text","text":"ho"}],"usage":{"input_tokens":5,"output_tokens":1}}`),
	}
	var script []scripted
	for _, message.Path = range []string{
		"/v1/messages/", "/messages", "/v1/projects/p/publishers/anthropic/models/claude-x:streamRawPredict", "/model/m/invoke", // rows
		"/generate", "/v1beta/models/m:streamGenerateContent", "/model/m/invoke-with-response-stream", // counted
		"/v1/messages/count_tokens", "/v1/projects/p/publishers/anthropic/models/count-tokens:rawPredict", "/v1/threads/t/messages", "/v1/embeddings",
	} {
		script = append(script, message)
	}
	path := newPath(t)
	equal(t, "input tokens", play(t, path, script...).InputTokens, 4*5)
	dropped, models := 0, map[recording.Hash]bool{}
	for _, row := range readRows(t, path) {
		dropped += row.DroppedRows
		models[row.Model] = true
	}
	equal(t, "models: none, and two in a path", len(models), 3)
	equal(t, "requests that are counted", dropped, 3)
}
