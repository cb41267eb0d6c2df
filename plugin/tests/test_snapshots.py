import json
import threading
import unittest
from typing import Any

from turnload_steplog.snapshots import Snapshot, interval_after, take_snapshot

from .fakes import Block, Scheduler


class SnapshotTest(unittest.TestCase):
    def test_cached_blocks_are_the_free_ones_that_hold_a_prefix(self) -> None:
        scheduler: Any = Scheduler("a")
        pool = scheduler.kv_cache_manager
        held = [Block(1, b"held"), Block(1, b"too"), Block(1)]
        pool.blocks = [Block(), *held] + [Block(), Block(0, b"cached"), Block()] * 3000
        pool.held["a"] = [held[:2], held[2:]]
        row = json.loads(take_snapshot(scheduler, threading.Lock()).encode("0"))
        expected = {
            "t_unix": row["t_unix"],
            "worker_id": "0",
            "total_blocks": 9003,
            "free_blocks": 9000,
            "cached_blocks": 3000,
            "running": [{"rid": "a", "blocks": 3}],
        }
        self.assertEqual(row, expected)

    def test_null_blocks_are_not_held(self) -> None:
        scheduler: Any = Scheduler("a")
        null = Block(is_null=True)
        scheduler.kv_cache_manager.held["a"] = [[Block(1)] * 263, [null] * 262 + [Block(1)]]
        self.assertEqual(take_snapshot(scheduler, threading.Lock()).running, [("a", 264)])

    def test_a_larger_pool_is_read_less_often(self) -> None:
        intervals = [interval_after(Snapshot(0, blocks, 0, 0, [])) for blocks in (1000, 65_000, 5_000_000)]
        self.assertEqual(intervals, [0.25, 0.5, 2])
