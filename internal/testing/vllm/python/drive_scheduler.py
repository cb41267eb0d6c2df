"""drive_scheduler.py MODEL plays workloads through vLLM's scheduler and cache manager, with no worker.

It reads a JSON list of trials, and writes a JSON list of what each did. Every step takes one tick.
"""

import json
import sys
from collections import deque
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, cast

import torch
from turnload_steplog.log import Log
from turnload_steplog.snapshots import count_held
from turnload_steplog.steps import Step, StepTracker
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
from vllm.v1.outputs import DraftTokenIds, ModelRunnerOutput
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
    drafts: int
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
        num_speculative_blocks=trial.drafts,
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


class PrefillLog:
    """Stands for the plugin's log, and keeps the prefill tokens of each row."""

    def __init__(self) -> None:
        self.tokens: list[int] = []

    def add(self, step: Step) -> None:
        self.tokens.append(json.loads(step.encode(""))["prefill_tokens"])


class Player:
    def __init__(self, config: Any, trial: Trial) -> None:
        self.trial = trial
        self.scheduler = new_scheduler(config, trial)
        self.prefills = PrefillLog()
        self.tracker = StepTracker(self.scheduler, cast(Log, self.prefills))
        self.hasher = get_request_block_hasher(trial.block_size, sha256, config.num_hash_lookahead_tokens)
        self.depth = config.max_concurrent_batches
        self.under_way: deque[tuple[Any, ModelRunnerOutput]] = deque()
        self.hits: dict[str, int] = {}
        self.steps: list[dict[str, int]] = []

    def add(self, index: int) -> None:
        request, prompt = self.trial.requests[index], list[int]()
        for span in request["prompt"]:
            prompt += [span["token"]] * (span["end"] - len(prompt))
        sampling = SamplingParams(max_tokens=request["reply"]["end"] - len(prompt), ignore_eos=True)
        self.scheduler.add_request(Request(str(index), prompt, sampling, None, block_hasher=self.hasher))

    def schedule(self) -> bool:
        """Starts a step, and reports whether there was anything to compute."""
        scheduler = self.scheduler
        output = scheduler.schedule()
        ids = list(output.num_scheduled_tokens)
        if not ids:
            return False
        self.tracker.scheduled(output)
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
        sampled = [self.sample(rid, len(output.scheduled_spec_decode_tokens.get(rid, ()))) for rid in ids]
        places = {rid: place for place, rid in enumerate(ids)}
        answer = ModelRunnerOutput(req_ids=ids, req_id_to_index=places, sampled_token_ids=sampled)
        self.under_way.append((output, answer))
        return True

    def sample(self, rid: str, drafts: int) -> list[int]:
        if self.scheduler.requests[rid].is_prefill_chunk:
            return []
        request = self.trial.requests[int(rid)]
        count = request["yields"].pop(0) if drafts and request["yields"] else 1
        return [request["reply"]["token"]] * min(count, 1 + drafts)

    def finish_step(self) -> None:
        output, answer = self.under_way.popleft()
        self.scheduler.update_from_output(output, answer)
        self.tracker.finished(output)
        if self.trial.drafts and not self.trial.is_async:  # which has placeholders instead
            drafts = [[0] * self.trial.drafts for _ in answer.req_ids]
            self.scheduler.update_draft_token_ids(DraftTokenIds(answer.req_ids, drafts))

    def play(self) -> dict[str, object]:
        requests, added, tick = self.trial.requests, 0, 0
        while added < len(requests) or self.scheduler.has_unfinished_requests() or self.under_way:
            while added < len(requests) and requests[added]["tick"] <= tick:
                self.add(added)
                added += 1
            while len(self.under_way) < self.depth and self.schedule():
                pass
            if self.under_way:
                self.finish_step()
            tick += 1
        for step, tokens in zip(self.steps, self.prefills.tokens, strict=True):
            step["prefill"] = tokens
        return {"hits": [self.hits[str(index)] for index in range(len(requests))], "steps": self.steps}


@lru_cache
def engine_config(drafts: int) -> Any:
    model = sys.argv[1]
    eagle = {"method": "eagle", "model": model, "num_speculative_tokens": drafts} if drafts else None
    arguments = EngineArgs(model=model, max_model_len=131_072, max_num_seqs=256, speculative_config=eagle)
    return arguments.create_engine_config()


def main() -> None:
    init_none_hash(sha256)
    register_all_kvcache_specs(engine_config(0))
    trials = [Trial(**trial) for trial in json.load(sys.stdin)]
    json.dump([Player(engine_config(trial.drafts), trial).play() for trial in trials], sys.stdout)


if __name__ == "__main__":
    main()
