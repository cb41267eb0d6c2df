package route

import (
	"strings"
	"testing"
)

func TestBothSidesGetOneRouterWhereOneCanServeThem(t *testing.T) {
	const vllm, smg = "vllm-router --vllm-pd-disaggregation", "smg launch --pd-disaggregation"
	for sides, want := range map[string]string{
		"cache_aware rr router=smg":                              smg + " --prefill-policy cache_aware --decode-policy round_robin",
		"round_robin random":                                     vllm + " --decode-policy random --prefill-policy round_robin",
		"consistent_hash power_of_two":                           vllm + " --prefill-policy consistent_hash --decode-policy power_of_two",
		"cache_aware cache_aware router=smg cache_threshold=0.5": smg + " --prefill-policy cache_aware --cache-threshold 0.5 --decode-policy cache_aware",
		"random cache_aware router=vllm-router max_tree_size=9":  vllm + " --prefill-policy random --decode-policy cache_aware --max-tree-size 9",
		"smetric random":                                         "--smetric-config smetric.yaml --decode-policy random",
		"dynamo dynamo session_affinity=1h":                      "--router-session-affinity-ttl-secs 3600",
		"llm_d_agentic llm_d":                                    "weight: 2",

		"cache_aware cache_aware prefill.cache_threshold=0.5": "",
		"cache_aware random router=smg":                       "",
		"working_set random":                                  "",
		"dynamo rr":                                           "",
		"dynamo dynamo decode.router_temperature=1":           "",
		"llm_d rr":     "",
		"llm_d random": "",
	} {
		words, routing := strings.Fields(sides), DefaultConfig()
		routing.PrefillRouting, routing.DecodeRouting, routing.Options = SideRouting(words[0]), SideRouting(words[1]), words[2:]
		flags, deployable := routing.RouterFlags(true)
		if deployable != (want != "") || deployable && (len(flags) != 1 || !strings.HasSuffix(flags[0], want)) {
			t.Errorf("%s gives %q (deployable: %v), want %q", sides, flags, deployable, want)
		}
	}
}
