"""One rank's two logs, and the threads behind them."""

import threading
import time
from contextlib import AbstractContextManager

from .log import Log
from .logfile import LogFile
from .problems import Problems
from .scheduler import Scheduler, SchedulerOutput, rank_of
from .settings import read_settings
from .snapshots import MAX_INTERVAL_S, interval_after, take_snapshot
from .steps import StepTracker

CLOSE_TIMEOUT_S = 1.0


class Recorder:
    """Records one scheduler. Once it is made, none of its methods raises."""

    def __init__(
        self, scheduler: Scheduler, lock: AbstractContextManager[object], problems: Problems
    ) -> None:
        settings = read_settings(rank_of(scheduler.parallel_config), problems)
        self._scheduler = scheduler
        self._lock = lock
        self._problems = problems
        self._steps = Log(LogFile(settings.steps_path, settings.steps_limit), settings.worker_id, problems)
        self._snapshots = Log(
            LogFile(settings.snapshots_path, settings.snapshots_limit), settings.worker_id, problems
        )
        self._tracker = StepTracker(scheduler, self._steps)
        self._closing = threading.Event()
        self._sampler = threading.Thread(target=self._take_snapshots, name="turnload-snapshots", daemon=True)
        self._steps.start()
        self._snapshots.start()
        self._sampler.start()

    def scheduled(self, output: SchedulerOutput) -> None:
        try:
            self._tracker.scheduled(output)
        except Exception as error:
            self._lose(self._steps, error)

    def finished(self, output: SchedulerOutput) -> None:
        try:
            self._tracker.finished(output)
        except Exception as error:
            self._lose(self._steps, error)

    def close(self) -> None:
        self._closing.set()
        self._sampler.join(CLOSE_TIMEOUT_S)
        self._steps.close(CLOSE_TIMEOUT_S)
        self._snapshots.close(CLOSE_TIMEOUT_S)

    def _take_snapshots(self) -> None:
        interval = 0.0
        while not self._closing.wait(interval):
            try:
                snapshot = take_snapshot(self._scheduler, self._lock)
            except Exception as error:
                self._lose(self._snapshots, error)
                interval = MAX_INTERVAL_S
            else:
                self._snapshots.add(snapshot)
                interval = interval_after(snapshot)

    def _lose(self, log: Log, error: Exception) -> None:
        self._problems.unknown_vllm(error)
        log.drop(time.time())
