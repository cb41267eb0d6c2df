"""KV snapshots, which a thread of their own takes."""

import time
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from json.encoder import encode_basestring_ascii as quote

from .scheduler import Block, Scheduler

# Counting the cached blocks visits every block. At this pace it takes about 1% of a core.
BLOCKS_PER_SECOND = 130_000
MIN_INTERVAL_S, MAX_INTERVAL_S = 0.25, 2.0
BLOCKS_PER_SLICE = 4096


@dataclass(slots=True)
class Snapshot:
    """A row of the KV log: the pool at one moment."""

    unix: float
    total_blocks: int
    free_blocks: int
    cached_blocks: int
    running: list[tuple[str, int]]  # each request's id and blocks

    def request_count(self) -> int:
        return len(self.running)

    def encode(self, worker_id: str) -> bytes:
        running = ",".join([f'{{"rid":{quote(rid)},"blocks":{blocks}}}' for rid, blocks in self.running])
        return (
            f'{{"t_unix":{self.unix:.6f},"worker_id":{quote(worker_id)},"total_blocks":{self.total_blocks},'
            f'"free_blocks":{self.free_blocks:d},"cached_blocks":{self.cached_blocks},"running":[{running}]}}\n'
        ).encode()


def interval_after(snapshot: Snapshot) -> float:
    """Returns the seconds until the next snapshot, which are more for a larger pool."""
    return min(max(snapshot.total_blocks / BLOCKS_PER_SECOND, MIN_INTERVAL_S), MAX_INTERVAL_S)


def take_snapshot(scheduler: Scheduler, lock: AbstractContextManager[object]) -> Snapshot:
    """Reads the pool. The scheduler holds the lock while it changes it."""
    manager = scheduler.kv_cache_manager
    with lock:
        unix = time.time()
        free = manager.block_pool.get_num_free_blocks()
        ids = [request.request_id for request in scheduler.running]
        tables = [[list(group) for group in manager.get_blocks(rid).blocks] for rid in ids]
    running = list(zip(ids, map(count_held, tables), strict=True))
    blocks = manager.block_pool.blocks
    # The scheduler goes on during the count, and may free more blocks.
    cached = min(free, _count_cached(blocks))
    # vLLM keeps one block as a placeholder.
    return Snapshot(unix, len(blocks) - 1, free, cached, running)


def count_held(groups: Sequence[Sequence[Block]]) -> int:
    """Counts a request's blocks, without the null ones that stand for past states and windows."""
    return len([None for group in groups for block in group if not block.is_null])


def _count_cached(blocks: Sequence[Block]) -> int:
    count = 0
    for start in range(0, len(blocks), BLOCKS_PER_SLICE):
        part = blocks[start : start + BLOCKS_PER_SLICE]
        count += len([None for block in part if not block.ref_cnt and block.block_hash is not None])
        time.sleep(1e-5)  # hands the GIL to the scheduler, which would else wait up to 5 ms for it
    return count
