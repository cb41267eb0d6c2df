"""benchmark.py MODEL measures the plugin in a real engine that runs 200 requests on 65,000 blocks.

It prints, as JSON, the microseconds of CPU that each step spends in the plugin.
"""

import functools
import json
import os
import random
import sys
import threading
import time
from collections import Counter
from typing import Any

from vllm import EngineArgs, LLMEngine, SamplingParams

REQUESTS = 200
BLOCKS = 65_000
PROMPT_TOKENS = 2_000  # the running requests hold about half of the pool
STEPS = 500


def add_requests(engine: LLMEngine, name: str, count: int, output_tokens: int) -> None:
    chance = random.Random(name)
    sampling = SamplingParams(max_tokens=output_tokens, ignore_eos=True, detokenize=False)
    for index in range(count):
        prompt = {"prompt_token_ids": chance.choices(range(1000, 32_000), k=PROMPT_TOKENS)}
        engine.add_request(f"cmpl-916d2d9b41ab-{name}-{index}:12:5036:11-0", prompt, sampling)


def time_methods(cls: type, spent_ns: Counter[str], key: str) -> None:
    """Adds the CPU time of a scheduler class's two hooked methods to spent_ns[key]."""

    def timed(method: Any, *args: Any, **kwargs: Any) -> Any:
        start = time.thread_time_ns()
        result = method(*args, **kwargs)
        spent_ns[key] += time.thread_time_ns() - start
        return result

    for name in ("schedule", "update_from_output"):
        setattr(cls, name, functools.partialmethod(functools.partial(timed, getattr(cls, name))))


class TimedLock:
    """Counts what the snapshots' thread does under the lock, since the scheduler may wait for it."""

    def __init__(self, lock: Any) -> None:
        self.held_ns = 0
        self._lock = lock

    def __enter__(self) -> None:
        self._lock.acquire()
        self._start = time.thread_time_ns()

    def __exit__(self, *_: object) -> None:
        self.held_ns += time.thread_time_ns() - self._start
        self._lock.release()


def background_ns() -> int:
    threads = [thread for thread in threading.enumerate() if thread.name.startswith("turnload-")]
    assert len(threads) == 3, threads
    return sum(time.clock_gettime_ns(time.pthread_getcpuclockid(thread.ident or 0)) for thread in threads)


def main() -> None:
    os.environ["VLLM_ENABLE_V1_MULTIPROCESSING"] = "0"
    arguments = EngineArgs(
        model=sys.argv[1],
        enforce_eager=True,
        distributed_executor_backend="uni",
        max_model_len=8192,
        max_num_batched_tokens=65_536,
        max_num_seqs=256,
        num_gpu_blocks_override=BLOCKS + 1,
    )
    engine = LLMEngine.from_engine_args(arguments)
    scheduler = engine.engine_core.engine_core.scheduler

    # A free block that holds a prefix is the slowest to count, so fill the pool with them.
    add_requests(engine, "earlier", BLOCKS * 16 // PROMPT_TOKENS, output_tokens=1)
    while engine.has_unfinished_requests():
        engine.step()
    add_requests(engine, "running", REQUESTS, output_tokens=2 * STEPS)
    while scheduler.get_request_counts() != (REQUESTS, 0):
        engine.step()

    spent: Counter[str] = Counter()
    time_methods(type(scheduler).__base__ or object, spent, "without")
    time_methods(type(scheduler), spent, "with")
    recorder = scheduler._turnload_recorder
    lock = recorder._lock = TimedLock(recorder._lock)
    background, start = background_ns(), time.monotonic()
    for _ in range(STEPS):
        engine.step()
    background, elapsed = background_ns() - background, time.monotonic() - start
    assert scheduler.get_request_counts() == (REQUESTS, 0)

    hooks = spent["with"] - spent["without"]
    figures = {
        "step_us": elapsed * 1e6 / STEPS,
        "scheduler_us": (hooks + lock.held_ns) / 1e3 / STEPS,
        "all_us": (hooks + background) / 1e3 / STEPS,
    }
    print(json.dumps(figures))
    scheduler.shutdown()


if __name__ == "__main__":
    main()
