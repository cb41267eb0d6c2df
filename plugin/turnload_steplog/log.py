"""A log that is written in the background."""

import json
import threading
from collections import deque
from dataclasses import dataclass
from typing import Protocol

from .logfile import LogFile
from .problems import Problems

FLUSH_INTERVAL_S = 0.1
# The backlog is counted in the requests that its rows list, since they take its memory.
BACKLOG_LIMIT = 250_000
ROW_WEIGHT = 20  # what a row takes besides


class Row(Protocol):
    @property
    def unix(self) -> float: ...

    def request_count(self) -> int: ...

    def encode(self, worker_id: str) -> bytes: ...


@dataclass(frozen=True)
class Dropped:
    """A count of lost rows, with the times of the first and the last."""

    count: int
    first_unix: float
    last_unix: float

    def plus(self, other: "Dropped | None") -> "Dropped":
        if other is None:
            return self
        first, last = min(self.first_unix, other.first_unix), max(self.last_unix, other.last_unix)
        return Dropped(self.count + other.count, first, last)

    def encode(self, worker_id: str) -> bytes:
        return (
            f'{{"t_unix":{self.first_unix:.6f},"t_done_unix":{self.last_unix:.6f},'
            f'"worker_id":{json.dumps(worker_id)},"dropped_rows":{self.count}}}\n'
        ).encode()


class Log:
    """Takes rows without waiting for the disk. Each row is either written or counted."""

    def __init__(self, file: LogFile, worker_id: str, problems: Problems) -> None:
        self._file = file
        self._worker_id = worker_id
        self._problems = problems
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, name=f"turnload-{file.path.stem}", daemon=True)
        self._lock = threading.Lock()  # guards what follows, and is never held over I/O
        self._backlog: deque[Row] = deque()
        self._backlog_weight = 0
        self._dropped: Dropped | None = None

    def start(self) -> None:
        self._thread.start()

    def add(self, row: Row) -> None:
        weight = ROW_WEIGHT + row.request_count()
        with self._lock:
            if self._backlog_weight + weight <= BACKLOG_LIMIT:
                self._backlog.append(row)
                self._backlog_weight += weight
                return
        self._problems.disk(f"{self._file.path}: the disk does not keep up")
        self.drop(row.unix)

    def drop(self, unix: float) -> None:
        """Counts a row that will not be written."""
        self._count(Dropped(1, unix, unix))

    def close(self, timeout_s: float) -> None:
        """Writes the backlog, unless the disk hangs."""
        self._closing.set()
        self._thread.join(timeout_s)

    def flush(self) -> None:
        """Writes the rows that wait, and the count of those that were lost."""
        self._file.follow_path()
        for _ in range(len(self._backlog)):
            with self._lock:
                row = self._backlog.popleft()
                self._backlog_weight -= ROW_WEIGHT + row.request_count()
            # A write releases the GIL, so the scheduler waits for one row at most.
            if not self._write(row):
                self.drop(row.unix)
        with self._lock:
            dropped, self._dropped = self._dropped, None
        if dropped and not self._write(dropped):
            self._count(dropped)

    def _run(self) -> None:
        while not self._closing.wait(FLUSH_INTERVAL_S):
            self.flush()
        self.flush()
        self._file.close()

    def _count(self, dropped: Dropped) -> None:
        with self._lock:
            self._dropped = dropped.plus(self._dropped)

    def _write(self, row: Row | Dropped) -> bool:
        try:
            self._file.append(row.encode(self._worker_id))
        except OSError as error:
            self._problems.disk(f"{self._file.path}: {error.strerror or error}")
        except Exception as error:  # a value from vLLM is of another type
            self._problems.unknown_vllm(error)
        else:
            return True
        return False
