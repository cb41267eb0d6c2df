package shape

import (
	"cmp"
	"slices"
	"strings"
)

func isRecurrentField(name string) bool {
	return slices.ContainsFunc([]string{"mamba_", "linear_", "ssm_", "kda_", "state_size", "conv_L_cache"}, func(prefix string) bool {
		return strings.HasPrefix(name, prefix) && !isHarmless(name)
	})
}

// readRecurrent tells the kind by the sizes that the config has. States are as large as vLLM keeps them by default.
func (c config) readRecurrent() Mixer {
	switch {
	case c.has("linear_attn_config"):
		kda := c.object("linear_attn_config")
		kda.passOver("kda_layers", "full_attn_layers")
		m := c.deltaAttention(kda, kda.need("num_heads"), kda.need("head_dim"))
		config{fields: kda, layers: c.layers}.reportUnread()
		return m
	case c.has("linear_num_heads"):
		return c.deltaAttention(c.fields, c.need("linear_num_heads"), c.need("linear_head_dim"))
	case c.has("linear_num_value_heads"):
		return c.gatedDeltaNet()
	case c.has("mamba_num_heads", "mamba_n_heads"):
		return c.mamba2()
	case c.has("mamba_dt_rank"):
		return c.mamba1()
	case c.has("conv_L_cache"):
		c.passOver("conv_dim", "conv_dim_out", "block_dim", "num_heads")
		return Mixer{Kind: Recurrent, Heads: c.width, KeySize: 1, ValueSize: 1,
			StateBytes: convolutionBytes(int64(c.width), c.need("conv_L_cache")), Weights: 4 * times(c.width, c.width)}
	}
	c.refuse("the recurrent layers are of a kind that is not understood: the config has none of " +
		"linear_attn_config, linear_num_heads, linear_num_value_heads, mamba_num_heads, mamba_n_heads, mamba_dt_rank and conv_L_cache")
	return Mixer{}
}

// convolutionBytes is the size of the inputs that a short convolution has yet to pass, in 16 bits.
func convolutionBytes(channels int64, kernel int) int64 { return 2 * channels * int64(kernel-1) }

// stateBytes is the size of a state for each head.
func (c config) stateBytes(m Mixer) int64 {
	values := times(m.Heads, m.KeySize, m.ValueSize)
	switch name := c.find("mamba_ssm_cache_dtype", "mamba_ssm_dtype"); c.text(name) {
	case "float32":
		return 4 * values
	case "", "auto", "bfloat16", "float16":
	default:
		c.unsupported(name, "expected float32, bfloat16 or float16")
	}
	return 2 * values
}

func (c config) gatedDeltaNet() Mixer {
	m := Mixer{Kind: Recurrent, Heads: c.need("linear_num_value_heads"), KeySize: c.need("linear_key_head_dim"), ValueSize: c.need("linear_value_head_dim")}
	values := times(m.Heads, m.ValueSize)
	channels := 2*times(c.need("linear_num_key_heads"), m.KeySize) + values
	m.StateBytes = c.stateBytes(m) + convolutionBytes(channels, c.need("linear_conv_kernel_dim"))
	m.Weights = int64(c.width) * (channels + 2*values + 2*int64(m.Heads))
	return m
}

// deltaAttention is Kimi's KDA, whose state vLLM keeps in 32 bits.
func (c config) deltaAttention(kda fields, heads, size int) Mixer {
	values := times(heads, size)
	m := Mixer{Kind: Recurrent, Heads: heads, KeySize: size, ValueSize: size}
	m.StateBytes = 4*times(heads, size, size) + convolutionBytes(3*values, kda.need("short_conv_kernel_size", "linear_conv_kernel_dim"))
	m.Weights = int64(c.width) * (4*values + int64(heads))
	// The gate that forgets is of low rank, and by default so is that on the output.
	lowRankGates := int64(2)
	if kda.flag("use_full_rank_gate") {
		lowRankGates = 1
		m.Weights += int64(c.width) * values
	}
	m.Weights += lowRankGates * int64(size) * values
	m.WholeWeights = lowRankGates * times(c.width, size)
	return m
}

func (c config) mamba2() Mixer {
	m := Mixer{Kind: Recurrent, Heads: c.need("mamba_num_heads", "mamba_n_heads"), KeySize: c.need("ssm_state_size", "mamba_d_state", "mamba_state_dim")}
	inner := cmp.Or(times(c.size("mamba_d_ssm")), times(c.size("mamba_expand", "expand"), c.width))
	if name := c.find("mamba_head_dim", "mamba_d_head"); c.isText(name) { // "auto"
		m.ValueSize = int(min(inner/int64(m.Heads), maxSize))
	} else {
		m.ValueSize = c.need("mamba_head_dim", "mamba_d_head")
	}
	inner = times(m.Heads, m.ValueSize)
	channels := inner + 2*times(c.need("mamba_n_groups", "n_groups", "mamba_num_groups"), m.KeySize)
	m.StateBytes = c.stateBytes(m) + convolutionBytes(channels, c.need("mamba_d_conv", "conv_kernel"))
	m.Weights = int64(c.width) * (channels + 2*inner + int64(m.Heads))
	return m
}

// In mamba1 each channel is a head.
func (c config) mamba1() Mixer {
	rank := (c.width + 15) / 16
	if !c.isText("mamba_dt_rank") { // "auto"
		rank = c.need("mamba_dt_rank")
	}
	m := Mixer{Kind: Recurrent, Heads: c.needUpTo(64, "mamba_expand") * c.width, KeySize: c.need("mamba_d_state"), ValueSize: 1}
	m.StateBytes = c.stateBytes(m) + convolutionBytes(int64(m.Heads), c.need("mamba_d_conv"))
	m.Weights = times(m.Heads, 3*c.width+2*rank+3*m.KeySize)
	return m
}
