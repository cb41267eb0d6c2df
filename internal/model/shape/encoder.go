package shape

import (
	"cmp"
	"strings"
)

// readEncoders estimates the towers beside the language model, each as a plain transformer.
func readEncoders(root fields, textWidth int) (weights int64) {
	for _, name := range root.names() {
		if !strings.HasSuffix(name, "_config") || !root.isObject(name) || root.asked[name] ||
			!hasAnyWord(name, "vision visual vit image audio sound speech whisper vq encoder perceiver qformer") {
			continue
		}
		tower := root.object(name)
		size := func(names ...string) int {
			if name := tower.find(names...); tower.isNumber(name) {
				return tower.size(name)
			}
			return 0
		}
		width := size("vt_hidden_size", "embed_dim", "hidden_size", "d_model", "width")
		layers := min(size("vt_num_hidden_layers", "num_hidden_layers", "depth", "encoder_layers", "layers"), maxLayers)
		if width == 0 || layers == 0 {
			root.note("The size of the encoder in %s is not understood, and its weights are left out.", printable(name, 40))
			continue
		}
		inner, matrices := cmp.Or(size("vt_intermediate_size", "intermediate_size", "encoder_ffn_dim"), 4*width), 2
		if activation := tower.find("hidden_act"); string(tower.values[activation]) == `"silu"` {
			matrices = 3
		}
		if out := size("out_hidden_size"); out > 0 && inner > 8*width { // GLM-4V states the size of its projector
			inner = out
		}
		attention := cmp.Or(size("qkv_hidden_size"), width)
		// The projector is taken as two layers over the patches that merge into a token.
		merge := min(max(size("spatial_merge_size"), 1), 8)
		merged := merge * merge * width
		weights = min(weights+times(layers, width, 4*attention+matrices*inner)+times(merged, merged+textWidth), 2*maxWeights)
	}
	return weights
}
