package shape

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
)

const (
	quantizationAdvice = ". Remove the quantization from the config, and give --quantization"
	// formatNote starts the notes that no longer hold once the formats are overridden.
	formatNote = "The quantization config "
)

// readFormats applies a quantization config to the layers, as vLLM would load them.
func (c config) readFormats(root fields, sideFile []byte, blocks []block) Formats {
	holder := root
	if !root.has("quantization_config", "compression_config") {
		holder = c.fields
	}
	c.passOver("quantization_config", "compression_config")
	q := holder.object("quantization_config", "compression_config")
	if len(q.values) == 0 && sideFile != nil {
		q = decode("hf_quant_config.json", sideFile, c.findings)
		q.path = "hf_quant_config.json: "
	}
	if len(q.values) == 0 || c.err != nil {
		return Formats{Mixers: BF16, Dense: BF16, Shared: BF16, Experts: BF16, KV: BF16}
	}
	if q.isObject("quantization") { // ModelOpt's own layout
		q = q.object("quantization")
	}

	modules := newModules(c, blocks)
	ignoreLists := "ignore ignored_layers exclude exclude_modules modules_to_not_convert"
	switch method := strings.ToLower(q.text("quant_method")); {
	case hasWord("fp8 deepseek_v4_fp8", method):
		modules.setAll(FP8)
		modules.setExperts(cmp.Or(namedFormat(q, "store_dtype"), namedFormat(c.fields, "expert_dtype"), FP8))
		// Where ModelOpt has redone the experts, its own list names what it left in FP8.
		ignoreLists = "ignored_layers modules_to_not_convert"
	case q.has("quant_algo"):
		readModelOpt(q, modules)
	case method == "compressed-tensors" || method == "compressed_tensors":
		readCompressedTensors(q, modules)
	case method == "quark":
		readQuark(q, modules)
	case hasWord("awq awq_marlin gptq gptq_marlin auto-round moe_wna16", method):
		readIntegers(q, modules)
	case hasWord("fbgemm_fp8 mxfp8 w8a8_int8 w8a8_fp8", method):
		modules.setAll(FP8)
	case method == "w4afp8":
		modules.setAll(FP8)
		modules.setExperts(Int4)
	case method == "mxfp4": // vLLM has it only for experts
		modules.setExperts(FP4)
	case method == "":
		q.refuse("%squant_method is missing%s", q.path, quantizationAdvice)
	default:
		q.unsupported("quant_method", "this is not covered"+quantizationAdvice)
	}
	for name := range strings.FieldsSeq(ignoreLists) {
		for _, pattern := range q.texts(name) {
			modules.set(pattern, BF16)
		}
	}
	if q.isSet("lm_head") {
		modules.set("lm_head", Int4)
	}
	formats := modules.formats()
	formats.KV = readKVFormat(q)
	formats.MX = (formats.Experts == FP4 || formats.Dense == FP4) && isMX(q)
	return formats
}

// namedFormat reads the name of a type or of an algorithm, in which the weights come first. It returns "" for none.
func namedFormat(f fields, name string) Format {
	text := strings.ToLower(f.text(name))
	has := func(parts ...string) bool {
		return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(text, part) })
	}
	switch {
	case text == "":
		return ""
	case has("fp4"):
		return FP4
	case has("int4", "w4a"):
		return Int4
	case has("fp8", "int8", "w8a"):
		return FP8
	case has("bf16", "fp16", "float16"):
		return BF16
	}
	f.unsupported(name, "this is not covered"+quantizationAdvice)
	return BF16
}

func formatOfBits(f fields, float bool, names ...string) Format {
	switch bits := f.need(names...); {
	case bits == 4 && float:
		return FP4
	case bits == 4:
		return Int4
	case bits == 8:
		return FP8
	case bits != 16 && bits != 32:
		f.unsupported(f.find(names...), "only 4, 8 and 16 bits are covered"+quantizationAdvice)
	}
	return BF16
}

func readModelOpt(q fields, modules *modules) {
	if !strings.EqualFold(q.text("quant_algo"), "MIXED_PRECISION") {
		modules.setAll(cmp.Or(namedFormat(q, "quant_algo"), BF16))
		return
	}
	each := q.object("quantized_layers")
	if len(each.values) == 0 {
		q.refuse("%squantized_layers is missing", q.path)
	}
	for _, module := range each.names() {
		modules.set(module, cmp.Or(namedFormat(each.object(module), "quant_algo"), BF16))
	}
}

func readCompressedTensors(q fields, modules *modules) {
	if sparsity := q.object("sparsity_config"); cmp.Or(sparsity.text("format"), "dense") != "dense" {
		sparsity.unsupported("format", "sparse weights are not covered")
	}
	groups := q.object("config_groups")
	// A module's name wins over its class.
	for _, byClass := range []bool{true, false} {
		for _, name := range groups.names() {
			group := groups.object(name)
			if !group.has("weights") {
				continue
			}
			weights := group.object("weights")
			format := formatOfBits(weights, weights.text("type") == "float", "num_bits")
			for _, target := range group.texts("targets") {
				switch {
				case byClass && target == "Linear":
					modules.setAll(format)
				case !byClass && hasWord("FusedMoE RoutedExperts", target):
					modules.setExperts(format)
				case !byClass:
					modules.set(target, format)
				}
			}
		}
	}
}

func readQuark(q fields, modules *modules) {
	weights := func(f fields) Format { return cmp.Or(namedFormat(f.object("weight"), "dtype"), BF16) }
	modules.setAll(weights(q.object("global_quant_config")))
	each := q.object("layer_quant_config")
	for _, pattern := range each.names() {
		modules.set(pattern, weights(each.object(pattern)))
	}
}

// readIntegers is for AWQ, GPTQ and AutoRound.
func readIntegers(q fields, modules *modules) {
	float := strings.Contains(q.text("data_type"), "fp")
	usual := formatOfBits(q, float, "bits", "w_bit")
	modules.setAll(usual)
	if q.isSet("modules_in_block_to_quantize") {
		modules.setAll(BF16)
		for _, entry := range get[[]json.RawMessage](q, "a list", "modules_in_block_to_quantize") {
			var names []string
			if json.Unmarshal(entry, &names) != nil && json.Unmarshal([]byte("["+string(entry)+"]"), &names) != nil {
				q.unsupported("modules_in_block_to_quantize", "expected names of modules")
			}
			for _, name := range names {
				modules.set(name, usual)
			}
		}
	}
	for _, name := range []string{"dynamic", "extra_config"} {
		each := q.object(name)
		for _, pattern := range each.names() {
			format := usual
			if own := each.object(pattern); strings.HasPrefix(pattern, "-:") {
				format = BF16
			} else if own.has("bits") {
				format = formatOfBits(own, float, "bits")
			}
			if name == "dynamic" || strings.ContainsAny(pattern, `*\[(`) {
				pattern = "re:" + strings.TrimPrefix(strings.TrimPrefix(pattern, "-:"), "+:")
			}
			modules.set(pattern, format)
		}
	}
}

func readKVFormat(q fields) Format {
	name, format := q.find("kv_cache_scheme", "kv_cache_quant_algo"), BF16
	if q.isObject(name) {
		format = formatOfBits(q.object(name), true, "num_bits")
	} else if q.isSet(name) && !strings.EqualFold(q.text(name), "none") {
		format = namedFormat(q, name)
	}
	if format != BF16 && format != FP8 {
		q.note("The checkpoint asks for a KV cache of four bits, which is counted as one of eight.")
		return FP8
	}
	return format
}

// isMX reports whether a config's FP4 is MXFP4. That of ModelOpt and compressed-tensors is NVFP4, unless they say so.
func isMX(q fields) bool {
	if q.has("quant_algo", "moe_quant_algo", "config_groups") {
		return strings.Contains(strings.ToLower(q.text("quant_algo")+q.text("format")), "mxfp4")
	}
	return true
}
