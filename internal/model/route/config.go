package route

import "cmp"

// A PrefillRouting names the policy of a disaggregated cluster's prefill workers: InTurn or BySession.
type PrefillRouting string

// A Connector is the protocol by which vLLM hands a prompt's KV cache from a
// prefill worker to a decode worker.
type Connector string

// The connectors.
const (
	NIXL     Connector = "nixl"
	Mooncake Connector = "mooncake"
)

// What Config.Resolved gives the settings that were left open.
const (
	DefaultPolicy    = Unified
	DefaultBlockSize = 512
)

// A Config says how requests are routed. It is kept in run.json, so its keys are part of that format.
type Config struct {
	// Policy chooses among colocated workers. Without one, simulated workers have no proxy.
	Policy PolicyName `json:"policy,omitempty" flag:"policy" arg:"name" help:"routing policy of the proxy in front of the workers"`
	LinearOptions
	UnifiedOptions
	LMetricOptions

	BlockSize    int `json:"block_size,omitempty" flag:"shadow-block-size" range:"1..16777216" hidden:"run" help:"tokens in a block of the proxy's shadow cache (default 512; a run divides that by --shrink)"`
	ShadowBlocks int `json:"shadow_blocks,omitempty" flag:"shadow-blocks" range:"0..1073741824" hidden:"run" help:"blocks that the proxy takes a worker to keep cached (default: what its pool or host memory holds)"`

	Connector      Connector      `json:"connector,omitempty" flag:"connector" choices:"nixl,mooncake" help:"KV transfer protocol of a disaggregated cluster"`
	PrefillRouting PrefillRouting `json:"prefill_routing,omitempty" flag:"prefill-routing" choices:"rr,session" help:"choice of the prefill worker"`
	// BootstrapPort is that of every real mooncake prefill worker, or of the first simulated one.
	BootstrapPort int `json:"bootstrap_port,omitempty" flag:"bootstrap-port" range:"1..65535" hidden:"run" help:"mooncake bootstrap port of the first prefill worker"`
}

// DefaultConfig returns the settings that hold unless a flag says otherwise. It leaves
// Policy and BlockSize open, since their defaults depend on the command; see Resolved.
func DefaultConfig() Config {
	return Config{
		LinearOptions: defaultLinearOptions(), UnifiedOptions: defaultUnifiedOptions(), LMetricOptions: defaultLMetricOptions(),
		Connector: NIXL, PrefillRouting: InTurn, BootstrapPort: 8998, // vLLM's
	}
}

// Resolved returns c with a value for each setting that was left open.
func (c Config) Resolved() Config {
	c.Policy, c.BlockSize = cmp.Or(c.Policy, DefaultPolicy), cmp.Or(c.BlockSize, DefaultBlockSize)
	c.PrefillRouting = cmp.Or(c.PrefillRouting, InTurn)
	return c
}
