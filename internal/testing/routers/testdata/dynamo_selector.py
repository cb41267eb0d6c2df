"""Runs Dynamo's selector, set up by the flags of its frontend, for a test.

It prints the settings that the frontend's parser made of the flags, and then answers each line of
JSON with one. The selector's log, which has the cost of each choice, goes to standard error.
"""

import argparse
import asyncio
import itertools
import json
import os
import sys
import time
from typing import Any

import msgspec
import zmq
from dynamo._core import SelectionService
from dynamo.frontend.frontend_args import FrontendArgGroup, FrontendConfig

MEDIA = ["GPU", "CPU", "DISK"]


def configure() -> dict[str, Any]:
    """Passes the frontend's settings on to the selector, which reads only its environment."""
    parser = argparse.ArgumentParser(allow_abbrev=False)
    FrontendArgGroup().add_arguments(parser)
    config = FrontendConfig.from_cli_args(parser.parse_args())
    config.validate()
    settings: dict[str, Any] = config.kv_router_kwargs()
    for name, value in settings.items():
        variable = name.removeprefix("router_").replace("overlap_", "kv_overlap_").upper()
        if value is not None:
            os.environ["DYN_ROUTER_" + variable] = str(value).lower()
    return settings | {
        "session_affinity": config.session_affinity_ttl_secs,
        "router_mode": config.router_mode,
    }


class Workers:
    """Stands for the workers, and publishes their KV events as vLLM does."""

    def __init__(self, selector: Any, settings: dict[str, Any]) -> None:
        self.selector, self.settings = selector, settings
        self.sockets: dict[int, Any] = {}
        self.sequences: dict[int, itertools.count[int]] = {}
        self.marks = itertools.count(1 << 31, len(MEDIA))
        self.block_size = 0

    async def join(self, worker: int, block_size: int) -> None:
        socket = zmq.Context.instance().socket(zmq.XPUB)
        events = f"tcp://127.0.0.1:{socket.bind_to_random_port('tcp://127.0.0.1')}"
        self.sockets[worker], self.sequences[worker], self.block_size = socket, itertools.count(), block_size
        await self.selector.upsert_worker(
            {
                "worker_id": worker,
                "endpoint": "unused",
                "block_size": block_size,
                "kv_events_endpoint": events,
            }
        )
        if self.settings["use_kv_events"]:
            socket.recv()  # its subscription

    async def publish(
        self, worker: int, tokens: list[int], stored: list[int], removed: list[list[int]]
    ) -> None:
        """Stores a prompt in every tier, removes blocks from each, and waits until the selector knows."""
        size, mark = self.block_size, next(self.marks)
        events: list[list[Any]] = []
        for tier, medium in enumerate(MEDIA):
            events.append(["BlockStored", stored, None, tokens[: len(stored) * size], size, None, medium])
            if removed[tier]:
                events.append(["BlockRemoved", removed[tier], medium])
            # A made-up prompt comes last, one block longer in each tier, to show when all have arrived.
            events.append(
                [
                    "BlockStored",
                    [*range(mark, mark + tier + 1)],
                    None,
                    [mark] * size * (tier + 1),
                    size,
                    None,
                    medium,
                ]
            )
        sequence = next(self.sequences[worker]).to_bytes(8, "big")
        self.sockets[worker].send_multipart([b"", sequence, msgspec.msgpack.encode([time.time(), events, 0])])
        await self.await_index(worker, [mark] * size * len(MEDIA), [1, 2, 3])

    async def book(self, request: dict[str, Any]) -> None:
        """Books a request, and waits for an index that notes prompts at dispatch."""
        worker = (await self.selector.select_and_reserve(request))["worker_id"]
        if not self.settings["use_kv_events"] or self.settings["router_predicted_ttl_secs"]:
            await self.await_index(
                worker, request["token_ids"], [len(request["token_ids"]) // self.block_size]
            )

    async def await_index(self, worker: int, tokens: list[int], blocks: list[int]) -> None:
        """Waits until the first tiers have so many blocks of a prompt. Other threads fill the index."""
        limit = time.monotonic() + 60
        while time.monotonic() < limit:
            seen = (await self.selector.overlap_scores({"token_ids": tokens}))["workers"][worker]
            if [seen["device_blocks"], seen["host_pinned_blocks"], seen["disk_blocks"]][
                : len(blocks)
            ] == blocks:
                return
        raise TimeoutError(f"the index has {seen}, not {blocks}")


async def main() -> None:
    settings = configure()
    selector = SelectionService(indexer_threads=1, session_affinity_ttl_secs=settings["session_affinity"])
    workers = Workers(selector, settings)
    print(json.dumps(settings), flush=True)
    for line in sys.stdin:
        method, arguments = json.loads(line)
        answer = await getattr(workers if hasattr(workers, method) else selector, method)(*arguments)
        print(json.dumps(answer or None), flush=True)


asyncio.run(main())
