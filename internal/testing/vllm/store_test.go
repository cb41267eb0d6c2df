package vllm

import (
	"math"
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/testing/realtest"
	"github.com/turnload/turnload/internal/testing/testenv"
)

// startStore starts a Mooncake store, and an engine without a cache of its own, so that
// each hit is a load. Its usage has no count of cached tokens.
func startStore(t *testing.T) *Server {
	master := realtest.Installed(t, "vllm/bin/mooncake_master")
	realtest.Start(t, realtest.Shell(`exec "$MASTER" --rpc_port 5051 --metrics_port 9003`, "MASTER="+master), "http://127.0.0.1:9003/metrics")
	config := testenv.Lines(t, `{"metadata_server":"P2PHANDSHAKE","master_server_address":"127.0.0.1:5051",`+
		`"protocol":"tcp","global_segment_size":"256mb","local_buffer_size":"64mb"}`)
	flags := connectorFlags("MooncakeStoreConnector", "kv_both", "{}")
	return Start(t, Options{
		Flags: append(flags, strings.Fields("--no-enable-prefix-caching --no-enable-prompt-tokens-details")...),
		// The plugin is installed, and lacks its variable.
		Env: []string{"MOONCAKE_CONFIG_PATH=" + config, "EXTRA_PACKAGES=" + installedPlugin(t)},
	})
}

func TestRealMooncakeStore(t *testing.T) {
	server := startStore(t)
	target := " --endpoint " + server.URL + " --scrape " + server.URL
	t.Run("probe", func(t *testing.T) {
		probePasses(t, target, "store_loads", "prefix_reuse", "boundaries")
		if server.counter(t, "mooncake_store_operation_keys_total", "operation=load_get") == 0 {
			t.Error("nothing was loaded")
		}
	})
	t.Run("hits come from the counters", func(t *testing.T) {
		before := server.counted(t)
		run := realtest.Load(t, replayWeka(t)+target)
		run.Succeeded(t, wekaRequests)
		counted, ours := server.counted(t).minus(before), recorded(run.Records...)
		if ours.prompt != counted.prompt || ours.generated != counted.generated {
			t.Errorf("the records have %+v, and vLLM counted %+v", ours, counted)
		}
		want := float64(counted.cached) / float64(counted.prompt)
		if got := analyze(t, run, "").HitRatio; got == nil || math.Abs(*got-want) > 0.03 || want < 0.5 {
			t.Errorf("vLLM's hit ratio is %v", want)
		}
		if strings.Contains(run.Output, "ratio is unknown") {
			t.Error("the run calls unknown what the counters tell")
		}
	})
	if strings.Contains(server.Output(), "turnload step log") {
		t.Error("the plugin spoke without its variable")
	}
}
