"""Drives a real KV connector over a small tensor of zeros, as a model runner would."""

import torch
from vllm.config import VllmConfig
from vllm.distributed import ensure_model_parallel_initialized, init_distributed_environment
from vllm.distributed.kv_transfer import ensure_kv_transfer_initialized, get_kv_transfer_group
from vllm.forward_context import set_forward_context
from vllm.v1.core.sched.output import SchedulerOutput
from vllm.v1.kv_cache_interface import KVCacheConfig
from vllm.v1.outputs import KVConnectorOutput
from vllm.v1.worker.kv_connector_model_runner_mixin import KVConnectorModelRunnerMixin
from vllm.v1.worker.utils import allocate_kv_cache


class Connector:
    def __init__(self, config: VllmConfig, pool: KVCacheConfig, init_method: str) -> None:
        self._config = config
        cache = config.cache_config
        cache.num_gpu_blocks = pool.num_blocks
        cache.hash_block_size = pool.hash_block_size
        cache.cache_hit_alignment_tokens = pool.cache_hit_alignment_tokens
        init_distributed_environment(1, 0, init_method, 0, "gloo")
        ensure_model_parallel_initialized(1, 1)
        # Mooncake's connectors ask for a device and record CUDA events, even on the CPU.
        torch.accelerator.current_device_index = lambda: 0
        torch.cuda.Event = torch.cpu.Event
        ensure_kv_transfer_initialized(config, pool)
        self._tensors = allocate_kv_cache(pool, torch.device("cpu"), cache.get_resolved_kv_cache_layout())
        get_kv_transfer_group().register_kv_caches(self._tensors)

    def handshake(self) -> dict[tuple[int, int], object] | None:
        metadata = get_kv_transfer_group().get_handshake_metadata()
        return {(0, 0): metadata} if metadata else None

    def step(self, step: SchedulerOutput) -> KVConnectorOutput:
        get_kv_transfer_group().handle_preemptions(step.kv_connector_metadata)
        with (
            set_forward_context(None, self._config),
            KVConnectorModelRunnerMixin.maybe_get_kv_connector_output(step) as output,
        ):
            return output
