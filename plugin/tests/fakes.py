"""A scheduler in the shape of vLLM's, whose steps a test dictates."""

import json
import tempfile
import unittest
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace
from typing import Any


@dataclass
class Request:
    request_id: str
    num_preemptions: int = 0
    is_prefill_chunk: bool = False
    kv_transfer_params: dict[str, bool] | None = None


@dataclass
class Block:
    ref_cnt: int = 0
    block_hash: bytes | None = None
    is_null: bool = False


@dataclass
class Pool:
    blocks: list[Block] = field(default_factory=lambda: [Block() for _ in range(11)])
    held: dict[str, list[list[Block]]] = field(default_factory=dict)

    @property
    def block_pool(self) -> "Pool":
        return self

    def get_num_free_blocks(self) -> int:
        return sum(not block.ref_cnt for block in self.blocks[1:])

    def get_blocks(self, request_id: str) -> SimpleNamespace:
        return SimpleNamespace(blocks=self.held.get(request_id, []))


class Scheduler:
    def __init__(self, *request_ids: str) -> None:
        self.requests = {rid: Request(rid) for rid in request_ids}
        self.running = list(self.requests.values())
        self.kv_cache_manager = Pool()
        self.parallel_config = SimpleNamespace(data_parallel_size=1, data_parallel_index=0)
        self.is_shut_down = False

    def schedule(self, planned: Any) -> Any:
        return planned

    def update_from_output(self, scheduler_output: Any, answer: Any) -> Any:
        return answer

    def get_request_counts(self) -> tuple[int, int]:
        return len(self.running), 7

    def shutdown(self) -> None:
        self.is_shut_down = True


def output(
    tokens: dict[str, int],
    new: str = "",
    resumed: str = "",
    preempted: str = "",
    finished: str = "",
    drafts: dict[str, list[int]] | None = None,
) -> Any:
    """Returns a scheduler's output. Lists of request ids are separated by spaces."""
    return SimpleNamespace(
        num_scheduled_tokens=tokens,
        scheduled_spec_decode_tokens=drafts or {},
        scheduled_new_reqs=[SimpleNamespace(req_id=rid) for rid in new.split()],
        scheduled_cached_reqs=SimpleNamespace(resumed_req_ids=set(resumed.split())),
        preempted_req_ids=set(preempted.split()),
        finished_req_ids=set(finished.split()),
    )


class FolderTest(unittest.TestCase):
    """A test with a temporary folder."""

    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.path = self.folder / "engine_0.jsonl"

    def rows(self, name: str = "engine_0.jsonl") -> list[dict[str, Any]]:
        return [json.loads(line) for line in (self.folder / name).read_text().splitlines()]
