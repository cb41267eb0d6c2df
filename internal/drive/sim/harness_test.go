package sim

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/turnload/turnload/internal/model/cluster"
	"github.com/turnload/turnload/internal/model/engine"
	"github.com/turnload/turnload/internal/model/route"
	"github.com/turnload/turnload/internal/model/worker"
	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/internal/wire/openai"
)

func testConfig() Config {
	simulator := &worker.Config{
		Model: "turnload-sim", MaxModelLen: 4096, Ranks: 1,
		Engine: engine.Config{
			MaxBatchedTokens: 512, MaxSeqs: 8, CacheConfig: engine.CacheConfig{Blocks: 256, HashUnit: 16, ContextParallel: 1, PrefixCaching: true},
			Cost: engine.Cost{Step: 100 * time.Microsecond, KVBytesPerToken: 1000, TransferGBps: 40, Scale: 1},
		},
	}
	return Config{Config: cluster.Config{Workers: 1, Routing: route.DefaultConfig(), Simulator: simulator}, Listen: "127.0.0.1:0"}
}

// start serves a cluster until stop is called or the test ends.
func start(t *testing.T, config Config) (urls []string, stop func() Report) {
	t.Helper()
	cluster, stop := startCluster(t, config, func(err error) { t.Errorf("warning: %v", err) })
	return cluster.URLs(), stop
}

func startCluster(t *testing.T, config Config, warn func(error)) (_ *Cluster, stop func() Report) {
	t.Helper()
	config.Warn = warn
	cluster, err := Open(config)
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	reports := make(chan Report)
	go func() {
		report, err := cluster.Serve(ctx)
		if err != nil {
			t.Error(err)
		}
		reports <- report
	}()
	stop = sync.OnceValue(func() Report { cancel(); return <-reports })
	t.Cleanup(func() { stop() })
	return cluster, stop
}

// A body is a request to either route.
type body struct {
	Prompt        []uint32        `json:"prompt,omitempty"`
	Messages      []message       `json:"messages,omitempty"`
	MaxTokens     int             `json:"max_tokens,omitempty"`
	Stream        bool            `json:"stream,omitempty"`
	StreamOptions json.RawMessage `json:"stream_options,omitempty"`
	ReturnIDs     bool            `json:"return_token_ids,omitempty"`
	Transfer      json.RawMessage `json:"kv_transfer_params,omitempty"`
}

type message struct {
	Role    string `json:"role"`
	Content string `json:"content"`
}

func ids(length int) []uint32 {
	prompt := make([]uint32, length)
	for i := range prompt {
		prompt[i] = uint32(2000 + i)
	}
	return prompt
}

func (b body) send(ctx context.Context, url string, header http.Header) (*http.Response, error) {
	route := openai.RouteCompletions
	if b.Messages != nil {
		route = openai.RouteChat
	}
	if b.Stream {
		b.StreamOptions = []byte(`{"include_usage":true}`)
	}
	text, _ := json.Marshal(b)
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url+route, bytes.NewReader(text))
	if err != nil {
		return nil, err
	}
	if header != nil {
		request.Header = header
	}
	return http.DefaultClient.Do(request)
}

// An answer is a response as the client's decoder reads it.
type answer struct {
	status       int
	raw, text    string
	ids          []uint32
	usage        wire.Usage
	finish, fail string
}

func (b body) ask(t *testing.T, url string, header http.Header) answer {
	t.Helper()
	response, err := b.send(t.Context(), url, header)
	a := answer{raw: read(t, response, err), status: response.StatusCode, usage: wire.NoUsage()}
	for data := range strings.SplitSeq(a.raw, "\n\n") {
		var event wire.Event
		data = strings.TrimPrefix(data, "data: ")
		if err := new(wire.Decoder).Decode(openai.Chat{}, []byte(data), &event); err != nil || (data != "" && !event.Done && !json.Valid([]byte(data))) {
			t.Fatalf("%v: not JSON: %s", err, data)
		}
		a.text, a.ids = a.text+string(event.Text), append(a.ids, event.IDs...)
		a.finish, a.fail = a.finish+event.FinishReason, a.fail+event.Error
		a.usage.Update(event.Usage)
	}
	return a
}

func read(t *testing.T, response *http.Response, err error) string {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func get(t *testing.T, url string) string {
	t.Helper()
	response, err := http.Get(url)
	return read(t, response, err)
}

// metric returns the sum of a family's samples, as Prometheus's parser reads them.
func metric(t *testing.T, url, name string) (sum float64) {
	t.Helper()
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(get(t, url+"/metrics")))
	if err != nil || families["vllm:"+name] == nil {
		t.Fatalf("no series vllm:%s: %v", name, err)
	}
	for _, sample := range families["vllm:"+name].GetMetric() {
		sum += sample.GetCounter().GetValue() + sample.GetGauge().GetValue() + sample.GetHistogram().GetSampleSum()
	}
	return sum
}
