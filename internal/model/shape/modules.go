package shape

import (
	"cmp"
	"math"
	"regexp"
	"strconv"
	"strings"
)

// A role is a group of a layer's weights that checkpoints quantize alike.
type role int

const (
	attentionInput role = iota
	attentionOutput
	recurrentInput
	recurrentOutput
	denseRole
	sharedRole
	expertRole
	roles
)

// maxExpressions bounds the work on wildcards and regular expressions. One that names layers counts once for each.
const maxExpressions = 1 << 14

// modules tracks the format of each role in each layer, as a quantization config names them.
type modules struct {
	weights [][roles]float64
	stored  [][roles]Format
	// names are those that architectures give to one large matrix of each role.
	names       [roles][]string
	inLayer     *regexp.Regexp
	matched     map[string][roles]bool
	expressions int
	// wanted is set once the config has asked for any weights to be quantized.
	wanted bool
	*findings
}

const (
	attentionBlocks = "self_attn attn attention self_attention mixer"
	recurrentBlocks = "linear_attn self_attn mamba mixer conv"
	mlpBlocks       = "mlp block_sparse_moe feed_forward ffn mixer moe"
)

func newModules(c config, blocks []block) *modules {
	m := &modules{
		stored: make([][roles]Format, len(blocks)), matched: map[string][roles]bool{}, findings: c.findings,
		inLayer: regexp.MustCompile(`^\*?(?:(?:model|language_model|backbone|transformer|llm)\.)*\.?layers\.(\d+|\*)(\..*|\*|)$`),
	}
	split := func(mixer Mixer) (input, output float64) {
		all := float64(mixer.Weights + mixer.KVWeights + mixer.WholeWeights)
		output = min(float64(times(mixer.Heads, mixer.ValueSize, c.width)), 0.7*all)
		return all - output, output
	}
	for _, b := range blocks {
		var w [roles]float64
		w[attentionInput], w[attentionOutput] = split(b.attention)
		w[recurrentInput], w[recurrentOutput] = split(b.recurrent)
		w[denseRole], w[sharedRole] = float64(b.dense), float64(b.experts.SharedWeights)
		w[expertRole] = float64(b.experts.Count) * float64(b.experts.Weights)
		m.weights = append(m.weights, w)
	}
	name := func(r role, blocks, matrices string) {
		for block := range strings.FieldsSeq(blocks) {
			for matrix := range strings.FieldsSeq(matrices) {
				m.names[r] = append(m.names[r], block+"."+matrix)
			}
		}
	}
	name(attentionInput, attentionBlocks, "q_proj q_b_proj qkv_proj wq_b")
	name(attentionOutput, attentionBlocks, "o_proj wo_b")
	name(recurrentInput, recurrentBlocks, "in_proj in_proj_qkv in_proj_qkvz q_proj")
	name(recurrentOutput, recurrentBlocks, "out_proj o_proj")
	name(denseRole, mlpBlocks, "down_proj w2")
	name(sharedRole, mlpBlocks, "shared_experts.down_proj shared_expert.down_proj shared_experts.w2")
	name(sharedRole, "shared_mlp share_expert", "output_linear down_proj")
	name(expertRole, "experts moe", "0.down_proj down_proj")
	if c.flag("enable_moe_block") { // Gemma 4's mlp is the dense one beside the experts.
		name(sharedRole, "mlp", "down_proj")
		name(expertRole, "moe", "experts")
	} else {
		name(expertRole, mlpBlocks, "experts.down_proj experts.0.down_proj experts.0.w2 experts")
	}
	m.setAll(BF16)
	return m
}

func (m *modules) setAll(f Format) {
	m.wanted = m.wanted || f != BF16
	for i := range m.stored {
		for r := range roles {
			m.stored[i][r] = f
		}
	}
}

func (m *modules) setExperts(f Format) {
	m.wanted = m.wanted || f != BF16
	for i := range m.stored {
		m.stored[i][expertRole] = f
	}
}

// set takes a module's name or any run of its parts, with * as a wildcard, or re: and a regular expression.
// Most patterns are for norms, routers and encoders, and match nothing.
func (m *modules) set(pattern string, f Format) {
	if len(pattern) > 4000 {
		m.refuse("the quantization config has a pattern of more than 4,000 characters")
	}
	if m.err != nil {
		return
	}
	m.wanted = m.wanted || f != BF16
	if f != BF16 && strings.Contains(pattern, "lm_head") {
		m.note(formatNote + "covers the output head, which is still counted in 16 bits.")
	}
	first, end := 0, len(m.stored)
	if parts := m.inLayer.FindStringSubmatch(pattern); parts != nil {
		if parts[1] != "*" {
			first, _ = strconv.Atoi(parts[1]) // one that is too large is beyond the last layer too
			end = min(first, end-1) + 1
		}
		pattern = "layers.0" + parts[2]
		if block, _, _ := strings.Cut(strings.Trim(parts[2], ".*"), "."); first < end && !isKnownBlock(strings.TrimRight(block, "*")) {
			m.note(formatNote+"names a module that is not understood, %s.", printable(block, 40))
		}
	} else if strings.ContainsAny(pattern, "0123456789") && strings.Contains(pattern, "layers") && isExpression(pattern) {
		matches := m.compile(pattern)
		for i := range m.stored {
			m.setRoles(i, m.match(matches, i, true), f)
		}
		return
	}
	matched, known := m.matched[pattern]
	if !known {
		matched = m.match(m.compile(pattern), 0, isExpression(pattern))
		m.matched[pattern] = matched
	}
	for i := first; i < end; i++ {
		m.setRoles(i, matched, f)
	}
}

func isExpression(pattern string) bool {
	return strings.HasPrefix(pattern, "re:") || strings.Contains(pattern, "*")
}

func isKnownBlock(name string) bool {
	return name == "" || strings.Contains(name, "norm") || hasAnyWord(name, "router gate hc res scalar ln") ||
		hasWord(attentionBlocks+" "+recurrentBlocks+" "+mlpBlocks+" shared_mlp share_expert experts", name)
}

func (m *modules) setRoles(layer int, matched [roles]bool, f Format) {
	for r, match := range matched {
		if match {
			m.stored[layer][r] = f
		}
	}
}

func (m *modules) compile(pattern string) (matches func(name string) bool) {
	if !isExpression(pattern) {
		parts := "." + strings.Trim(pattern, ".") + "."
		return func(name string) bool { return strings.Contains("."+name+".", parts) }
	}
	source, isRegular := strings.CutPrefix(pattern, "re:")
	if isRegular {
		source = "^(?:" + source + ")"
	} else {
		source = `(?:^|\.)` + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*") + `(?:$|\.)`
	}
	expression, err := regexp.Compile(source)
	if err != nil {
		m.refuse("the quantization config has a pattern that is not understood, %s%s", printable(pattern, 80), quantizationAdvice)
		return nil
	}
	return expression.MatchString
}

func (m *modules) match(matches func(name string) bool, layer int, costly bool) (matched [roles]bool) {
	prefixes := []string{"model"}
	if costly {
		prefixes = append(prefixes, "language_model.model", "model.language_model", "backbone")
		if m.expressions++; m.expressions > maxExpressions {
			m.refuse("the quantization config has too many patterns%s", quantizationAdvice)
		}
	}
	if m.err != nil {
		return matched
	}
	for _, prefix := range prefixes {
		prefix += ".layers." + strconv.Itoa(layer) + "."
		for r, names := range m.names {
			for _, name := range names {
				matched[r] = matched[r] || matches(prefix+name)
			}
		}
	}
	return matched
}

// formats gives each part one format, and notes if that misses the size of the whole.
func (m *modules) formats() Formats {
	bytes := map[Format]float64{BF16: 2, FP8: 1, FP4: 0.5, Int4: 0.5}
	var plain, exact, counted float64
	// nearest returns the format that is nearest in size to that of some roles, or "" if the model lacks them.
	nearest := func(from, to role) Format {
		var all, size float64
		weights := map[Format]float64{}
		for i, layer := range m.stored {
			for r := from; r <= to; r++ {
				weights[layer[r]] += m.weights[i][r]
				all += m.weights[i][r]
				size += m.weights[i][r] * bytes[layer[r]]
			}
		}
		format := BF16
		switch {
		case all == 0:
			return ""
		case size < 0.75*all && weights[Int4] > weights[FP4]:
			format = Int4
		case size < 0.75*all:
			format = FP4
		case size < 1.5*all:
			format = FP8
		}
		plain, exact, counted = plain+2*all, exact+size, counted+all*bytes[format]
		return format
	}
	mixers, dense := nearest(attentionInput, recurrentOutput), nearest(denseRole, denseRole)
	shared, experts := nearest(sharedRole, sharedRole), nearest(expertRole, expertRole)
	if m.wanted && exact >= plain {
		m.refuse("the quantization config covers no module that is understood%s", quantizationAdvice)
	} else if math.Abs(counted-exact) > exact/100 {
		m.note(formatNote+"mixes formats in one kind of layer. Counting each kind in one format misses the layers' size by %+.0f%%.", 100*(counted/exact-1))
	}
	dense = cmp.Or(dense, mixers)
	return Formats{Mixers: mixers, Dense: dense, Shared: cmp.Or(shared, dense), Experts: cmp.Or(experts, dense)}
}
