package shape

import (
	"cmp"
	"strings"
)

func expertCountNames() []string {
	return []string{"n_routed_experts", "num_local_experts", "num_experts", "moe_num_experts", "num_routed_experts"}
}

func perTokenNames() []string {
	return []string{"num_experts_per_tok", "num_experts_per_token", "experts_per_token", "moe_k", "moe_topk", "moe_top_k", "top_k_experts"}
}

func (c config) expertCount() int { return c.size(expertCountNames()...) }

// matrices is 3 for an MLP with a gate, and 2 for one without. Configs tell that only by their activation.
func (c config) matrices() int64 {
	name := c.find("mlp_hidden_act", "hidden_activation", "hidden_act", "activation_function", "activation")
	activation := strings.ToLower(c.text(name))
	switch {
	case c.isOff("gated_mlp"):
		return 2
	case c.flag("gated_mlp"), name == "", hasWord("silu swish situ", activation), strings.Contains(activation, "glu"):
		return 3
	case name == "hidden_activation": // Gemma's spelling
		return 3
	case !strings.Contains(activation, "elu"): // GELU, ReLU and their relatives
		c.unsupported(name, "this activation is not understood, and it decides whether the MLP has a gate")
	}
	c.note("With %s, the MLP is taken to have no gate. With one it would be half as large again.", c.show(name))
	return 2
}

func (c config) readDense() int64 {
	// Granite without experts keeps the shared one.
	if c.expertCount() == 0 && c.size("shared_intermediate_size") > 0 {
		c.passOver("intermediate_size")
		return c.matrices() * times(c.width, c.size("shared_intermediate_size"))
	}
	names := []string{"intermediate_size_mlp", "dense_intermediate_size", "prefix_dense_intermediate_size", "block_ff_dim", "intermediate_size", "ffn_hidden_size", "n_inner"}
	inner := c.upTo(64, "mlp_expansion") * c.width
	if c.has(names...) {
		inner = c.need(names...)
	} else if inner == 0 {
		c.need("intermediate_size")
	}
	// LFM2 states the size of an MLP without a gate, and rounds that of its own.
	factor, multiple := cmp.Or(scalar[float64](c.fields, "a number", "block_ffn_dim_multiplier"), 1), max(c.size("block_multiple_of"), 1)
	if c.flag("block_auto_adjust_ff_dim") {
		inner = (int(min(max(factor*float64(2*inner/3), 1), maxSize)) + multiple - 1) / multiple * multiple
	}
	return c.matrices() * times(c.width, inner)
}

func (c config) readExperts() Experts {
	c.passOver("intermediate_size_mlp", "dense_intermediate_size", "prefix_dense_intermediate_size")
	matrices, inner := c.matrices(), c.need("moe_intermediate_size", "expert_hidden_dim", "intermediate_size")
	e := Experts{Count: c.need(expertCountNames()...), PerToken: c.need(perTokenNames()...)}
	e.RouterWeights = times(c.width, e.Count)
	// Latent experts work on a narrower vector.
	latent := c.size("routed_expert_hidden_size", "moe_latent_size", "moe_hidden_size")
	e.Weights = matrices * times(cmp.Or(latent, c.width), inner)
	e.RouterWeights += 2 * times(c.width, latent)

	count := c.size("n_shared_experts", "num_shared_experts", "moe_num_shared_experts", "num_shared_expert")
	shared := times(count, cmp.Or(c.size("moe_shared_expert_intermediate_size"), inner))
	if name := c.find("shared_expert_intermediate_size", "shared_intermediate_size", "share_expert_dim"); c.isSet(name) {
		shared = times(c.size(name))
	}
	if c.flag("enable_moe_block") { // Gemma 4 keeps its dense MLP beside the experts.
		shared += times(c.need("intermediate_size"))
	}
	e.SharedWeights = matrices * int64(c.width) * shared
	return e
}
