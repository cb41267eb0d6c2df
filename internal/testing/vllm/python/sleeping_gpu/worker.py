"""A worker whose step takes SLEEP_STEP_MS, and SLEEP_TOKEN_US for each token in it.

If WORKER_LOG_DIR is set, it lists the steps that it ran there, in worker_RANK.jsonl.
"""

import json
import os
import time
from dataclasses import dataclass
from pathlib import Path

import torch
from vllm.v1.core.sched.output import SchedulerOutput
from vllm.v1.kv_cache_interface import FullAttentionSpec, KVCacheConfig
from vllm.v1.outputs import AsyncModelRunnerOutput, KVConnectorOutput, ModelRunnerOutput
from vllm.v1.worker.worker_base import CompilationTimes, WorkerBase

from .connector import Connector
from .replies import Replies

STEP_S = float(os.environ.get("SLEEP_STEP_MS", 10)) / 1e3
TOKEN_S = float(os.environ.get("SLEEP_TOKEN_US", 20)) / 1e6
POOL_TOKENS = 1 << 20
BYTES_PER_TOKEN = 128  # of the one layer in get_kv_cache_spec


@dataclass
class Request:
    prompt_length: int
    prefill_length: int  # with the reply so far, once it has been preempted
    seed: int | None


class PendingStep(AsyncModelRunnerOutput):
    """The output of a step that the device has yet to finish."""

    def __init__(self, output: ModelRunnerOutput, end: float) -> None:
        self._output = output
        self._end = end

    def get_kv_connector_output(self) -> KVConnectorOutput | None:
        return self._output.kv_connector_output

    def get_output(self) -> ModelRunnerOutput:
        time.sleep(max(0, self._end - time.time()))
        return self._output


class SleepingWorker(WorkerBase):
    def init_device(self) -> None:
        self._requests: dict[str, Request] = {}
        self._busy_until = 0.0
        self._pending: PendingStep | None = None
        self._connector: Connector | None = None
        folder = os.environ.get("WORKER_LOG_DIR")
        name = f"worker_{self.parallel_config.data_parallel_index}.jsonl"
        self._log = (Path(folder) / name).open("a", buffering=1) if folder else None

    def load_model(self, **_: object) -> None:
        self._replies = Replies(self.model_config.tokenizer)

    def get_kv_cache_spec(self) -> dict[str, FullAttentionSpec]:
        block_size = self.cache_config.block_size
        spec = FullAttentionSpec(block_size=block_size, num_kv_heads=1, head_size=32, dtype=torch.bfloat16)
        return {"model.layers.0.attn": spec}

    def get_supported_kv_cache_layouts(self) -> list[str]:
        return ["LBHNC"]

    def determine_available_memory(self) -> int:
        return POOL_TOKENS * BYTES_PER_TOKEN

    def compile_or_warm_up_model(self) -> CompilationTimes:
        return CompilationTimes(0.0, 0.0)

    def get_supported_tasks(self) -> tuple[str]:
        return ("generate",)

    def take_draft_token_ids(self) -> None:
        pass

    def execute_dummy_batch(self) -> None:
        pass

    def reset_encoder_cache(self) -> None:
        pass

    def initialize_from_config(self, pool: KVCacheConfig) -> None:
        if self.kv_transfer_config:
            self._connector = Connector(self.vllm_config, pool, self.distributed_init_method)

    def get_kv_connector_handshake_metadata(self) -> object:
        return self._connector.handshake() if self._connector else None

    def execute_model(self, step: SchedulerOutput) -> ModelRunnerOutput | None:
        computed = self._update_requests(step)
        transfers = self._connector.step(step) if self._connector else None
        tokens = step.num_scheduled_tokens
        if not tokens:
            return ModelRunnerOutput.with_kv_conn_output_only(transfers)

        start = max(self._busy_until, time.time())
        self._busy_until = start + STEP_S + TOKEN_S * step.total_num_scheduled_tokens
        if self._log:
            print(json.dumps({"start": start, "end": self._busy_until, "tokens": tokens}), file=self._log)
        output = ModelRunnerOutput(
            req_ids=list(tokens),
            req_id_to_index={rid: index for index, rid in enumerate(tokens)},
            sampled_token_ids=[self._sample(rid, computed[rid] + count) for rid, count in tokens.items()],
            kv_connector_output=transfers,
        )
        self._pending = PendingStep(output, self._busy_until)
        return None  # vLLM then calls sample_tokens

    def sample_tokens(self, grammar_output: object) -> PendingStep | None:
        pending, self._pending = self._pending, None
        return pending

    def _update_requests(self, step: SchedulerOutput) -> dict[str, int]:
        """Returns how many tokens each request of the step has computed before it."""
        for rid in step.finished_req_ids:
            self._requests.pop(rid, None)
        computed = {}
        for new in step.scheduled_new_reqs:  # under model runner V2, resumed requests too
            prompt = new.prompt_token_ids
            prefill_length = len(new.prefill_token_ids or prompt)
            self._requests[new.req_id] = Request(len(prompt), prefill_length, self._replies.seed(prompt))
            computed[new.req_id] = new.num_computed_tokens
        known = step.scheduled_cached_reqs
        for index, rid in enumerate(known.req_ids):
            computed[rid] = known.num_computed_tokens[index]
            if rid in known.resumed_req_ids:
                request = self._requests[rid]
                request.prefill_length = request.prompt_length + known.num_output_tokens[index]
        return computed

    def _sample(self, rid: str, computed: int) -> list[int]:
        request = self._requests[rid]
        if computed < request.prefill_length:
            return []
        return [self._replies.token(request.seed, computed - request.prompt_length)]
