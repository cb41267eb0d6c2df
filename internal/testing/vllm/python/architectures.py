"""architectures.py OUT writes a line for each text generator that transformers can build.

A line has the config as it would be saved, and the model's true counts of parameters.
"""

import json
import re
import sys
from collections.abc import Iterator
from typing import Any

import torch
import transformers
from transformers.models.auto import modeling_auto

HYBRID = ["linear_attention", "linear_attention", "linear_attention", "full_attention"]
GEMMA4 = {"hidden_size_per_layer_input": 0}

# These switch on what default configs leave off, or fill in what they leave out.
VARIANTS: list[tuple[str, dict[str, Any]]] = [
    ("BambaForCausalLM", {"attn_layer_indices": [9, 18, 27]}),
    ("DeepseekV2ForCausalLM", {"num_experts_per_tok": 6, "q_lora_rank": None, "first_k_dense_replace": 1}),
    ("Dots1ForCausalLM", {"n_routed_experts": 16, "n_shared_experts": 2, "num_experts_per_tok": 2}),
    ("FalconForCausalLM", {"new_decoder_architecture": True, "hidden_size": 8192, "num_attention_heads": 64}
     | {"num_kv_heads": 8}),
    ("Gemma4ForCausalLM", GEMMA4),
    ("Gemma4ForCausalLM", GEMMA4 | {"enable_moe_block": True, "num_experts": 32, "top_k_experts": 4}
     | {"moe_intermediate_size": 704}),
    ("GlmMoeDsaForCausalLM", {"index_topk_freq": 4, "index_skip_topk_offset": 3}),
    ("GraniteMoeHybridForCausalLM", {"layer_types": HYBRID * 8}),
    ("GraniteMoeHybridForCausalLM", {"layer_types": HYBRID * 8, "num_local_experts": 0}),
    ("HunYuanDenseV1ForCausalLM", {"head_dim": 128}),
    ("HunYuanMoEV1ForCausalLM", {"head_dim": 128, "num_experts": 16, "moe_topk": 2}),
    ("Lfm2ForCausalLM", {"full_attn_idxs": [2, 5, 8]}),
    ("Lfm2MoeForCausalLM", {"layer_types": ["conv", "full_attention"] * 16}),
    ("Llama4ForCausalLM", {"interleave_moe_layer_step": 2}),
    ("MiniMaxM3VLForCausalLM", {"layer_types": ["full_attention", "minimax_m3_sparse"] * 30}),
    ("MinistralForCausalLM", {"head_dim": 128}),
    ("NemotronForCausalLM", {"num_key_value_heads": 8}),
    ("NemotronHForCausalLM", {"moe_latent_size": 1024}),
    ("Qwen2MoeForCausalLM", {"decoder_sparse_step": 2, "mlp_only_layers": [1]}),
]  # fmt: skip


def cases() -> Iterator[tuple[str, dict[str, Any]]]:
    names = {
        *modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES.values(),
        *modeling_auto.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES.values(),
    }
    yield from ((name, {}) for name in sorted(names))
    yield from VARIANTS


def count(module: Any, pattern: str = "") -> int:
    return sum(weights.numel() for name, weights in module.named_parameters() if re.search(pattern, name))


def describe(name: str, changes: dict[str, Any]) -> dict[str, Any]:
    architecture = getattr(transformers, name)
    config = architecture.config_class(architectures=[name], **changes)
    with torch.device("meta"):
        model = architecture(config)
    return {
        "name": f"{name} {json.dumps(changes)}" if changes else name,
        "config": config.to_json_string(),
        "parameters": count(model),
        "experts": count(model, r"^(model\.)?(language_model\.)?layers\..*\.experts\."),
        "kv": count(model, r"^(model\.)?(language_model\.)?layers\.\d+\.self_attn\.[kv]_proj\.weight"),
    }


def main() -> None:
    transformers.logging.set_verbosity(transformers.logging.CRITICAL)
    with open(sys.argv[1], "w") as out:
        for name, changes in cases():
            try:
                print(json.dumps(describe(name, changes)), file=out)
            except Exception:
                if changes:  # many default configs build no model
                    raise


main()
