"""Mixes the recorder into whichever scheduler vLLM chooses: sync, async or --scheduler-cls.

The scheduler's arguments change between releases, so they are passed on unread.
"""

import threading
from typing import Any

from .problems import Problems
from .recorder import Recorder

HOOKED_METHODS = ("schedule", "update_from_output", "shutdown")


def install() -> None:
    problems = Problems()
    try:
        from vllm.config import SchedulerConfig

        choose = SchedulerConfig.get_scheduler_cls
        if choose.__module__ == __name__:
            return

        def get_scheduler_cls(*args: Any, **kwargs: Any) -> Any:
            chosen = choose(*args, **kwargs)
            try:
                return with_recorder(chosen, problems)
            except Exception as error:
                problems.unknown_vllm(error)
                return chosen

        SchedulerConfig.get_scheduler_cls = get_scheduler_cls
    except Exception as error:
        problems.unknown_vllm(error)


def with_recorder(base: Any, problems: Problems) -> Any:
    """Returns a subclass of a scheduler class that behaves the same, and is recorded."""
    for name in HOOKED_METHODS:
        getattr(base, name)

    class Recorded(base):
        def __init__(self, *args: Any, **kwargs: Any) -> None:
            self._turnload_lock = threading.RLock()
            self._turnload_recorder: Recorder | None = None
            super().__init__(*args, **kwargs)
            try:
                self._turnload_recorder = Recorder(self, self._turnload_lock, problems)
            except Exception as error:
                problems.unknown_vllm(error)

        def schedule(self, *args: Any, **kwargs: Any) -> Any:
            with self._turnload_lock:
                output = super().schedule(*args, **kwargs)
            if self._turnload_recorder:
                self._turnload_recorder.scheduled(output)
            return output

        def update_from_output(self, *args: Any, **kwargs: Any) -> Any:
            if self._turnload_recorder:
                output: Any = args[0] if args else kwargs.get("scheduler_output")
                self._turnload_recorder.finished(output)
            with self._turnload_lock:
                return super().update_from_output(*args, **kwargs)

        def shutdown(self, *args: Any, **kwargs: Any) -> Any:
            if self._turnload_recorder:
                self._turnload_recorder.close()
            return super().shutdown(*args, **kwargs)

    Recorded.__name__ = base.__name__
    return Recorded
