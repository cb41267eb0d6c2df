package sweep

import (
	"os"
	"strings"
	"testing"
)

func TestACellsPolicyOptionsAddToTheDefaults(t *testing.T) {
	const (
		mapped = "policy: cache_aware, policy-option: {router: smg, cache_threshold: 0.5}"
		sides  = "prefill-workers: 1, decode-workers: 1, prefill-routing: cache_aware, decode-routing: cache_aware, policy-option: [prefill.cache_threshold=0.1, decode.cache_threshold=0.2]"
	)
	for _, c := range []struct{ defaults, cell, want string }{
		{mapped, "", "router=smg cache_threshold=0.5"},
		{mapped, "policy: cache-aware", "router=smg cache_threshold=0.5"},
		{mapped, "policy-option: Cache-Threshold=0.7", "router=smg Cache-Threshold=0.7"},
		{mapped, "policy_option: [balance_abs_threshold=2]", "router=smg cache_threshold=0.5 balance_abs_threshold=2"},
		{mapped, "policy-option: {router: null}", "cache_threshold=0.5"},
		{mapped, "policy-option: null", ""},
		{mapped, "policy: sticky", ""},
		{"policy-option: cache_threshold=0.5, policy: cache_aware", "policy: null, prefill-workers: 1, decode-workers: 1", ""},
		{"policy: cache_aware, policy-option: [router=smg, load_monitor_interval=1]", "policy-option: router=vllm-router", "router=vllm-router"},
		{sides, "decode-routing: rr", "prefill.cache_threshold=0.1"},
		{sides, "policy-option: cache_threshold=0.9", "cache_threshold=0.9"},
	} {
		if got, err := optionsOfCell(t, c.defaults, c.cell); got != c.want || err != nil {
			t.Errorf("%+v: got %q, %v", c, got, err)
		}
	}
	for _, c := range []struct{ defaults, cell, want string }{
		{mapped, "policy-option: typo=1", "typo=1 does not apply"},
		{mapped, "policy-option: {cache_threshold: [0.1, 0.2]}", "takes one value"},
		{"policy: cache_aware, policy-option: typo=1", "", "typo=1, which the policy of no cell takes"},
	} {
		if _, err := optionsOfCell(t, c.defaults, c.cell); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}

// optionsOfCell loads a plan in which the cell follows one that has only the defaults.
func optionsOfCell(t *testing.T, defaults, cell string) (string, error) {
	plan, err := parsePlan([]byte("defaults: {rate: 1, isl: 8, osl: 8, " + defaults + "}\ncells: [{name: plain}, {name: a, " + cell + "}]"))
	if err == nil {
		err = plan.load(t.Context(), "", os.Getenv)
	}
	if err != nil {
		return "", err
	}
	return strings.Join(plan.Cells[1].spec.Cluster.Routing.Options, " "), nil
}
