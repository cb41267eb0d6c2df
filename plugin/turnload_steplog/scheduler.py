"""All that the plugin reads of vLLM's scheduler. None of it is public, so any of it may fail."""

from collections.abc import Mapping, Sequence, Set, Sized
from typing import Protocol


class Request(Protocol):
    request_id: str
    num_preemptions: int
    is_prefill_chunk: bool  # more prefill remains after the latest step
    kv_transfer_params: Mapping[str, object] | None


class NewRequest(Protocol):
    req_id: str


class CachedRequests(Protocol):
    resumed_req_ids: Set[str]


class SchedulerOutput(Protocol):
    num_scheduled_tokens: Mapping[str, int]
    scheduled_spec_decode_tokens: Mapping[str, Sized]
    scheduled_new_reqs: Sequence[NewRequest]
    scheduled_cached_reqs: CachedRequests
    preempted_req_ids: Set[str] | None
    finished_req_ids: Set[str]


class Block(Protocol):
    ref_cnt: int
    block_hash: object
    is_null: bool


class BlockPool(Protocol):
    blocks: Sequence[Block]

    def get_num_free_blocks(self) -> int: ...


class RequestBlocks(Protocol):
    blocks: Sequence[Sequence[Block]]  # a list for each group of layers


class KVCacheManager(Protocol):
    block_pool: BlockPool

    def get_blocks(self, request_id: str) -> RequestBlocks: ...


class ParallelConfig(Protocol):
    data_parallel_size: int
    data_parallel_index: int


class Scheduler(Protocol):
    requests: Mapping[str, Request]
    running: Sequence[Request]
    kv_cache_manager: KVCacheManager
    parallel_config: ParallelConfig

    def get_request_counts(self) -> tuple[int, int]: ...


def rank_of(config: ParallelConfig) -> int | None:
    """Returns the data-parallel rank, or None in a server that has only one."""
    # vLLM tells each rank of a dense model that the size is 1. The elastic limit keeps the true one.
    size = max(config.data_parallel_size, getattr(config, "elastic_ep_max_dp_size", None) or 1)
    if size > 1 or config.data_parallel_index > 0:
        return config.data_parallel_index
    return None
