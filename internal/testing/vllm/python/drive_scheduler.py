"""drive_scheduler.py MODEL plays workloads through vLLM's scheduler and cache manager, with no worker.

It reads a JSON list of trials, and writes a JSON list of what each did. Every step takes one tick.
"""

import json
import sys
from collections import deque
from dataclasses import dataclass
from typing import Any

import torch
from turnload_steplog.snapshots import count_held
from vllm import EngineArgs, SamplingParams
from vllm.utils.hashing import sha256
from vllm.v1.core.kv_cache_utils import get_request_block_hasher, init_none_hash
from vllm.v1.core.single_type_kv_cache_manager import register_all_kvcache_specs
from vllm.v1.kv_cache_interface import (
    FullAttentionSpec,
    KVCacheConfig,
    KVCacheGroupSpec,
    MambaSpec,
    SlidingWindowSpec,
)
from vllm.v1.outputs import ModelRunnerOutput
from vllm.v1.request import Request
from vllm.v1.structured_output import StructuredOutputManager


@dataclass
class Trial:
    blocks: int
    block_size: int
    state_groups: int
    window: int
    window_groups: int
    budget: int
    is_async: bool
    requests: list[dict[str, Any]]  # in the order of their ticks


def cache_groups(trial: Trial) -> list[KVCacheGroupSpec]:
    """Returns the groups in the order of Qwen3.5's and gpt-oss's, whose first layer is not a full one."""
    attention = {"block_size": trial.block_size, "num_kv_heads": 1, "head_size": 1, "dtype": torch.float16}
    state = MambaSpec(
        block_size=trial.block_size,
        shapes=((1,),),
        dtypes=(torch.float16,),
        mamba_cache_mode="align",
        num_prefill_checkpoint_blocks=1,  # as Mamba 2 and Gated DeltaNet ask for on NVIDIA's GPUs
        prefill_checkpoint_alignment=1,
    )
    window = SlidingWindowSpec(**attention, sliding_window=trial.window)
    specs = [state] * trial.state_groups + [window] * trial.window_groups + [FullAttentionSpec(**attention)]
    return [KVCacheGroupSpec([f"layer{index}"], spec) for index, spec in enumerate(specs)]


def new_scheduler(config: Any, trial: Trial) -> Any:
    cache, scheduling = config.cache_config, config.scheduler_config
    cache.block_size, cache.num_gpu_blocks = trial.block_size, trial.blocks + 1  # one is the null block
    cache.mamba_cache_mode = "align" if trial.state_groups else "none"
    scheduling.max_num_batched_tokens = scheduling.max_num_scheduled_tokens = trial.budget
    scheduling.async_scheduling = trial.is_async
    pool = KVCacheConfig(cache.num_gpu_blocks, [], cache_groups(trial), cache.prefix_cache_retention_interval)
    return scheduling.get_scheduler_cls()(config, pool, StructuredOutputManager(config), trial.block_size)


class Player:
    def __init__(self, config: Any, trial: Trial) -> None:
        self.trial = trial
        self.scheduler = new_scheduler(config, trial)
        self.depth = config.max_concurrent_batches
        self.under_way: deque[tuple[Any, ModelRunnerOutput]] = deque()
        self.hits: dict[str, int] = {}
        self.steps: list[dict[str, int]] = []

    def add(self, index: int) -> None:
        request, prompt = self.trial.requests[index], list[int]()
        for span in request["prompt"]:
            prompt += [span["token"]] * (span["end"] - len(prompt))
        sampling = SamplingParams(max_tokens=request["reply"]["end"] - len(prompt), ignore_eos=True)
        hasher = get_request_block_hasher(self.trial.block_size, sha256)
        self.scheduler.add_request(Request(str(index), prompt, sampling, None, block_hasher=hasher))

    def schedule(self) -> bool:
        """Starts a step, and reports whether there was anything to compute."""
        scheduler = self.scheduler
        output = scheduler.schedule()
        ids = list(output.num_scheduled_tokens)
        if not ids:
            return False
        for new in output.scheduled_new_reqs:
            self.hits.setdefault(new.req_id, new.num_computed_tokens)
        manager = scheduler.kv_cache_manager
        self.steps.append(
            {
                "tokens": output.total_num_scheduled_tokens,
                "used": self.trial.blocks - manager.block_pool.get_num_free_blocks(),
                "held": sum(count_held(manager.get_blocks(rid).blocks) for rid in ids),
                "preempted": len(output.preempted_req_ids),
            }
        )
        sampled = [
            []
            if scheduler.requests[rid].is_prefill_chunk
            else [self.trial.requests[int(rid)]["reply"]["token"]]
            for rid in ids
        ]
        places = {rid: place for place, rid in enumerate(ids)}
        answer = ModelRunnerOutput(req_ids=ids, req_id_to_index=places, sampled_token_ids=sampled)
        self.under_way.append((output, answer))
        return True

    def play(self) -> dict[str, object]:
        requests, added, tick = self.trial.requests, 0, 0
        while added < len(requests) or self.scheduler.has_unfinished_requests():
            while added < len(requests) and requests[added]["tick"] <= tick:
                self.add(added)
                added += 1
            while len(self.under_way) < self.depth and self.schedule():
                pass
            if self.under_way:
                self.scheduler.update_from_output(*self.under_way.popleft())
            tick += 1
        return {"hits": [self.hits[str(index)] for index in range(len(requests))], "steps": self.steps}


def main() -> None:
    config = EngineArgs(model=sys.argv[1], max_model_len=131_072, max_num_seqs=256).create_engine_config()
    init_none_hash(sha256)
    register_all_kvcache_specs(config)
    json.dump([Player(config, Trial(**trial)).play() for trial in json.load(sys.stdin)], sys.stdout)


if __name__ == "__main__":
    main()
