package route

import "cmp"

// A SideRouting names the policy of a disaggregated cluster's prefill or decode workers.
type SideRouting string

// Choices lists InTurn and BySession, and then the policies for colocated workers.
func (SideRouting) Choices() []string {
	return append([]string{InTurn, BySession}, DefaultPolicy.Choices()...)
}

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
	DefaultPolicy    = WorkingSet
	DefaultBlockSize = 512
)

// A Config says how requests are routed. It is kept in run.json, so its keys are part of that format.
type Config struct {
	// Policy chooses among colocated workers. Without one, simulated workers have no proxy.
	Policy PolicyName `json:"policy,omitempty" flag:"policy" arg:"name" help:"routing policy of the proxy in front of the workers"`
	// Options are the policies' own, each as [SIDE.]NAME=VALUE.
	Options []string `json:"policy_options,omitempty" flag:"policy-option" arg:"name=value" help:"an option of the policy, as 'turnload proxy --help' lists them; repeatable. prefill.NAME or decode.NAME is for one side"`
	LinearOptions
	UnifiedOptions
	LMetricOptions

	BlockSize    int `json:"block_size,omitempty" flag:"shadow-block-size" range:"1..16777216" hidden:"run" help:"tokens in a block of the proxy's shadow cache (default 64, or 512 under the simple policies or with --shadow-blocks; a run divides that by --shrink)"`
	ShadowBlocks int `json:"shadow_blocks,omitempty" flag:"shadow-blocks" range:"0..1073741824" hidden:"run" help:"blocks that the proxy takes a worker to keep cached (default: what its pool or host memory holds)"`

	Connector      Connector   `json:"connector,omitempty" flag:"connector" choices:"nixl,mooncake" help:"KV transfer protocol of a disaggregated cluster"`
	PrefillRouting SideRouting `json:"prefill_routing,omitempty" flag:"prefill-routing" arg:"name" help:"routing policy among the prefill workers: rr, session, or any that --policy takes"`
	DecodeRouting  SideRouting `json:"decode_routing,omitempty" flag:"decode-routing" arg:"name" help:"routing policy among the decode workers: the same choices"`
	// BootstrapPort is that of every real mooncake prefill worker, or of the first simulated one.
	BootstrapPort int `json:"bootstrap_port,omitempty" flag:"bootstrap-port" range:"1..65535" hidden:"run" help:"mooncake bootstrap port of the first prefill worker"`

	// Seed starts the policies' random choices.
	Seed uint64 `json:"-"`
}

// DefaultConfig returns the settings that hold unless a flag says otherwise. It leaves
// Policy and BlockSize open, since their defaults depend on the command; see Resolved.
func DefaultConfig() Config {
	return Config{
		LinearOptions: defaultLinearOptions(), UnifiedOptions: defaultUnifiedOptions(), LMetricOptions: defaultLMetricOptions(),
		Connector: NIXL, PrefillRouting: InTurn, DecodeRouting: InTurn, BootstrapPort: 8998, // vLLM's
	}
}

// Resolved returns c with a value for each setting that was left open.
func (c Config) Resolved() Config {
	c.Policy = cmp.Or(c.Policy, DefaultPolicy)
	c.PrefillRouting, c.DecodeRouting = cmp.Or(c.PrefillRouting, InTurn), cmp.Or(c.DecodeRouting, InTurn)
	c.BlockSize = cmp.Or(c.BlockSize, c.BlockSizeFor(1))
	return c
}

// BlockSizeFor returns the default block of the shadow cache: the finest that one of the named policies asks
// for. Prompts that are shrunk by a factor get shorter blocks, or they would look mostly uncached.
func (c Config) BlockSizeFor(shrink int) int {
	size := DefaultBlockSize
	given, _ := parseOptions(c.Options) // CheckOptions reports what is wrong with them
	for _, s := range c.sides(given) {
		if own, ok := s.policy.(blockIndexer); ok {
			s.blockSize = own.blockLength()
		}
		size = min(size, cmp.Or(s.blockSize, size))
	}
	return max(1, size/shrink)
}
