package vllm

import (
	"fmt"
	"testing"

	"github.com/turnload/turnload/internal/testing/testenv"
)

// A Role is one side of a prefill/decode pair, in vLLM's words.
type Role string

// The roles.
const (
	Prefill Role = "kv_producer"
	Decode  Role = "kv_consumer"
)

// NIXL returns the options of one side of a pair that moves blocks of 32 tokens with NIXL.
// Such an engine spins on a core while it is idle, so do not keep it for long.
func NIXL(t testing.TB, role Role) Options {
	return Options{
		Flags: connectorFlags("NixlConnector", role, "{}"),
		Env: []string{
			"PYTHONPATH=" + pythonFile("nixl_first"), "UCX_TLS=tcp,self", "UCX_NET_DEVICES=lo",
			"VLLM_NIXL_SIDE_CHANNEL_HOST=127.0.0.1", "VLLM_NIXL_SIDE_CHANNEL_PORT=" + testenv.FreePort(t),
		},
	}
}

// Mooncake returns the options of one side of a pair that moves blocks of 32 tokens with
// Mooncake. The prefill side listens on the bootstrap port.
func Mooncake(role Role, bootstrapPort string) Options {
	return Options{
		Flags: connectorFlags("MooncakeConnector", role, `{"mooncake_protocol":"tcp"}`),
		Env:   []string{"VLLM_MOONCAKE_BOOTSTRAP_PORT=" + bootstrapPort},
	}
}

func connectorFlags(connector string, role Role, extraConfig string) []string {
	config := fmt.Sprintf(`{"kv_connector":%q,"kv_role":%q,"kv_buffer_device":"cpu","kv_connector_extra_config":%s}`,
		connector, role, extraConfig)
	return []string{"--block-size", "32", "--kv-transfer-config", config}
}
