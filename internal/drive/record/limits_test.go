package record

import (
	"fmt"
	"io"
	"net/http"
	"runtime"
	"strings"
	"testing"

	"github.com/valyala/fasthttp"

	"github.com/turnload/turnload/internal/ingest/formats"
	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/internal/workload/describe"
)

func list(item string, count int) string {
	return "[" + strings.Repeat(item+",", count-1) + item + "]"
}

func statsOf(t *testing.T, path string) describe.Stats {
	t.Helper()
	recorded, err := formats.Open(t.Context(), path, formats.Options{})
	if err != nil {
		t.Fatal(err)
	}
	return describe.StatsOf(recorded)
}

func TestRequestsAndAnswersPastALimitArePassedOnAndLeaveARowThatOpens(t *testing.T) {
	const tiny = `{"role":"user","content":"a"}`
	call := func(arguments string) string {
		return `data: {"choices":[{"delta":{"tool_calls":[{"id":"c","function":{"name":"f","arguments":"` + arguments + `"}}]}}]}` + "\n\n"
	}
	var calls strings.Builder
	for i := range 5000 {
		calls.WriteString(strings.Replace(call(""), `"c"`, fmt.Sprintf(`"c%d"`, i), 1))
	}
	for name, c := range map[string]struct {
		body, before string
		parts        int
	}{
		"tiny messages":       {body: `{"model":"m","messages":` + list(tiny, 700_000) + `}`},
		"tools of one byte":   {body: `{"model":"m","messages":[` + tiny + `],"tools":` + list("0", wire.MaxParts) + `}`},
		"the most parts":      {body: `{"model":"m","messages":` + list(tiny, wire.MaxParts) + `}`, parts: wire.MaxParts},
		"values in an option": {body: `{"model":"m","messages":[` + tiny + `],"metadata":` + list("0", 2_000_000) + `}`},
		"values in an event":  {body: chat("a"), before: `data: {"choices":` + list("0", 2_000_000) + "}\n\n", parts: 1},
		"values in a call":    {body: chat("a"), before: call(list("0", 2_000_000)), parts: 1},
		"calls":               {body: chat("a"), before: calls.String(), parts: 1},
	} {
		packed, path := fasthttp.AppendGzipBytes(nil, []byte(c.body)), newPath(t)
		answer := c.before + chatStream
		tap := startTap(t, upstream(t, func(w http.ResponseWriter, r *http.Request) {
			equal(t, "body of "+name, string(testenv.Must(io.ReadAll(r.Body))), string(packed))
			_, _ = io.WriteString(w, answer) // the client checks it
		}), path)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, got := post(t, tap.url+chatRoute, string(packed), "Content-Encoding", "gzip")
		equal(t, "error", tap.stop(), nil)
		runtime.ReadMemStats(&after)

		equal(t, "the answer to "+name+" is whole", got == answer, true)
		if allocated := (after.TotalAlloc - before.TotalAlloc) >> 20; allocated > 300 {
			t.Errorf("%s allocated %d MiB", name, allocated)
		}
		row := readRows(t, path)[0]
		equal(t, "parts and model of "+name, fmt.Sprint(len(row.Parts), row.Model != 0), fmt.Sprint(c.parts, true))
		equal(t, "input tokens of "+name, statsOf(t, path).InputTokens, 30)
	}
}

func TestCountsThatNoTraceCanHoldAreLeftOut(t *testing.T) {
	path := newPath(t)
	tap := startTap(t, upstream(t, func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, tokenEvent, strings.NewReplacer(":30", ":2000000000", ":2,", ":99999999,", ":16", ":88888888").Replace(usageEvent))
	}), path)
	post(t, tap.url+chatRoute, chat(strings.Repeat("x", 400)))
	equal(t, "error", tap.stop(), nil)
	equal(t, "input tokens", statsOf(t, path).InputTokens, 100)
}

func TestCompressedStreamIsUnpackedOnlyUpToALimit(t *testing.T) {
	packed := fasthttp.AppendZstdBytes(nil, []byte(strings.Repeat(": "+strings.Repeat("x", 1<<10)+"\n\n", maxDecompressed>>10)+chatStream))
	reader := newAnswerReader(nil, nil)
	fails(t, decompress(&reader, "zstd", packed), errTooLarge.Error())
}
