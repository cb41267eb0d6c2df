import os
from types import SimpleNamespace
from typing import Any
from unittest import mock

from turnload_steplog.problems import LOGGER_NAME, Problems
from turnload_steplog.scheduler import rank_of
from turnload_steplog.settings import LIMIT_VARIABLE, PATH_VARIABLE, Settings, read_settings

from .fakes import FolderTest


class SettingsTest(FolderTest):
    def read(self, name: str, rank: int | None = None, limit: str = "") -> Settings:
        with mock.patch.dict(os.environ, {PATH_VARIABLE: f"{self.folder}{name}", LIMIT_VARIABLE: limit}):
            return read_settings(rank, Problems())

    def test_file_names(self) -> None:
        for given, rank, expected in [
            ("/engine_3.jsonl", None, "engine_3.jsonl kv_3.jsonl 3"),
            ("/engine_3.jsonl", 0, "engine_3_rank0.jsonl kv_3_rank0.jsonl 3_rank0"),
            ("/steps.jsonl", None, "steps.jsonl kv_steps.jsonl steps"),
            ("", None, "engine_0.jsonl kv_0.jsonl 0"),
            ("/new/", 1, "new/engine_0_rank1.jsonl new/kv_0_rank1.jsonl 0_rank1"),
        ]:
            with self.subTest(given):
                settings = self.read(given, rank)
                steps, snapshots, worker_id = expected.split()
                self.assertEqual(settings.steps_path, self.folder / steps)
                self.assertEqual(settings.snapshots_path, self.folder / snapshots)
                self.assertEqual(settings.worker_id, worker_id)

    def test_the_two_logs_share_the_limit(self) -> None:
        for given, size in [("", 4 << 30), ("10", 10 << 20), ("0.5", 1 << 19)]:
            settings = self.read("", limit=given)
            self.assertEqual(settings.steps_limit + settings.snapshots_limit, size)

    def test_a_bad_limit_gives_a_warning_and_the_default(self) -> None:
        for given in ["0", "-1", "1G", "nan", "inf"]:
            with self.subTest(given), self.assertLogs(LOGGER_NAME):
                self.assertEqual(self.read("", limit=given), self.read(""))

    def test_ranks(self) -> None:
        for size, true_size, index, rank in [(1, 1, 0, None), (2, 2, 0, 0), (1, 2, 0, 0), (1, None, 1, 1)]:
            config: Any = SimpleNamespace(
                data_parallel_size=size, elastic_ep_max_dp_size=true_size, data_parallel_index=index
            )
            self.assertEqual(rank_of(config), rank)
