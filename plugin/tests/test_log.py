import errno
import os
import random
import threading
from dataclasses import dataclass
from unittest import mock

from turnload_steplog.log import BACKLOG_LIMIT, ROW_WEIGHT, Log
from turnload_steplog.logfile import LogFile
from turnload_steplog.problems import LOGGER_NAME, Problems

from .fakes import FolderTest


@dataclass
class Row:
    unix: float
    requests: int = 0
    padding: int = 0

    def request_count(self) -> int:
        return self.requests

    def encode(self, worker_id: str) -> bytes:
        return f'{{"t_unix":{self.unix}{" " * self.padding}}}\n'.encode()


class LogTest(FolderTest):
    def open(self, limit: int = 1 << 20) -> Log:
        self.file = LogFile(self.path, limit)
        self.addCleanup(self.file.close)
        return Log(self.file, "0", Problems())

    def write(self, log: Log, *times: float) -> None:
        for unix in times:
            log.add(Row(unix))
        log.flush()

    def times(self, name: str = "engine_0.jsonl") -> list[float]:
        return [row["t_unix"] for row in self.rows(name)]

    def test_a_full_disk_costs_one_warning_and_counted_rows(self) -> None:
        log = self.open()
        self.write(log, 1)
        write = os.write

        def write_until_full(descriptor: int, data: bytes) -> int:
            room = 20 - os.fstat(descriptor).st_size
            if room <= 0:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            return write(descriptor, data[:room])

        with self.assertLogs(LOGGER_NAME) as warnings, mock.patch("os.write", write_until_full):
            self.write(log, 2, 3)
            self.write(log, 4)
        self.assertEqual(len(warnings.output), 1)
        self.assertIn("engine_0.jsonl: No space left", warnings.output[0])
        self.write(log, 5)
        dropped = {"t_unix": 2, "t_done_unix": 4, "worker_id": "0", "dropped_rows": 3}
        self.assertEqual(self.rows(), [{"t_unix": 1}, {"t_unix": 5}, dropped])

    def test_a_disk_that_hangs_holds_up_nobody_and_bounds_the_backlog(self) -> None:
        log = self.open()
        hanging, recovered, write = threading.Event(), threading.Event(), os.write

        def hang(descriptor: int, data: bytes) -> int:
            hanging.set()
            recovered.wait()
            return write(descriptor, data)

        with self.assertLogs(LOGGER_NAME) as warnings, mock.patch("os.write", hang):
            log.add(Row(0))
            log.start()
            hanging.wait()
            for unix in range(1, 5001):
                log.add(Row(unix, requests=200))
            log.close(timeout_s=0.01)
            recovered.set()
            log.close(timeout_s=60)
        self.assertEqual(len(warnings.output), 1)
        kept = BACKLOG_LIMIT // (ROW_WEIGHT + 200)
        self.assertEqual([row["t_unix"] for row in self.rows() if len(row) == 1], list(range(kept + 1)))
        self.assertEqual(sum(row.get("dropped_rows", 0) for row in self.rows()), 5000 - kept)

    def test_written_rows_make_room_in_the_backlog(self) -> None:
        log = self.open()
        for unix in range(3):
            log.add(Row(unix, requests=BACKLOG_LIMIT - ROW_WEIGHT))
            log.flush()
        self.assertEqual(self.rows(), [{"t_unix": 0}, {"t_unix": 1}, {"t_unix": 2}])

    def test_the_files_keep_the_latest_rows_within_the_limit_across_restarts(self) -> None:
        limit, chance = 2000, random.Random(1)
        log = self.open(limit)
        for unix in range(500):
            if chance.random() < 0.1:
                self.file.close()
                log = self.open(limit)
            log.add(Row(unix, padding=chance.randrange(80)))
            log.flush()
            size = sum(path.stat().st_size for path in self.folder.iterdir())
            self.assertLessEqual(size, limit)
        times = self.times("engine_0.old.jsonl") + self.times()
        self.assertEqual(times, list(range(500 - len(times), 500)))
        self.assertGreater(size, limit / 2 - 100)

    def test_a_row_over_the_limit_is_counted(self) -> None:
        log = self.open(limit=400)
        log.add(Row(1, padding=400))
        with self.assertLogs(LOGGER_NAME):
            log.flush()
        self.assertEqual([row["dropped_rows"] for row in self.rows()], [1])

    def test_a_restart_appends_after_a_torn_line(self) -> None:
        self.path.write_text('{"t_unix":1}\n{"t_un')
        self.write(self.open(), 2, 3)
        self.assertEqual(self.path.read_text(), '{"t_unix":1}\n{"t_un\n{"t_unix":2}\n{"t_unix":3}\n')

    def test_a_file_that_is_moved_away_starts_again(self) -> None:
        log = self.open()
        self.write(log, 1)
        self.path.rename(self.folder / "kept")
        self.write(log, 2)
        self.assertEqual((self.times("kept"), self.times()), ([1], [2]))

    def test_a_second_engine_keeps_out_of_the_file(self) -> None:
        self.write(self.open(), 1)
        with self.assertLogs(LOGGER_NAME) as warnings:
            self.write(self.open(), 2)
        self.assertIn("give each its own path", warnings.output[0])
        self.assertEqual(self.times(), [1])
