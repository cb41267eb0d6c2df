import os
import sys
import threading
import time
from types import SimpleNamespace
from typing import Any
from unittest import mock

from turnload_steplog import register
from turnload_steplog.problems import LOGGER_NAME
from turnload_steplog.settings import PATH_VARIABLE
from turnload_steplog.steps import MAX_UNDER_WAY

from .fakes import FolderTest, Scheduler, output


class HookTest(FolderTest):
    def setUp(self) -> None:
        super().setUp()

        class SchedulerConfig:
            chosen: Any = Scheduler

            def get_scheduler_cls(self) -> Any:
                return self.chosen

        self.config = SchedulerConfig()
        modules = {"vllm": mock.Mock(), "vllm.config": SimpleNamespace(SchedulerConfig=SchedulerConfig)}
        for patch in [
            mock.patch.dict(sys.modules, modules),
            mock.patch.dict(os.environ, {PATH_VARIABLE: str(self.path)}),
        ]:
            patch.start()
            self.addCleanup(patch.stop)

    def start(self) -> Any:
        register()
        return self.config.get_scheduler_cls()("a")

    def serve(self, scheduler: Any, steps: list[Any]) -> None:
        """Runs steps and shuts down, and checks that all passes through unchanged."""
        for step in steps:
            self.assertIs(scheduler.schedule(step), step)
            self.assertEqual(scheduler.update_from_output(step, answer="tokens"), "tokens")
        scheduler.shutdown()
        self.assertTrue(scheduler.is_shut_down)

    def serve_with_one_warning(self, steps: list[Any], cause: str) -> None:
        with self.assertLogs(LOGGER_NAME) as warnings:
            self.serve(self.start(), steps)
        self.assertEqual(len(warnings.output), 1)
        self.assertIn(cause, warnings.output[0])

    def dropped(self, name: str = "engine_0.jsonl") -> int:
        return sum(row.get("dropped_rows", 0) for row in self.rows(name))

    def await_snapshot(self) -> None:
        deadline = time.monotonic() + 60
        path = self.folder / "kv_0.jsonl"
        while not (path.exists() and path.stat().st_size):
            self.assertLess(time.monotonic(), deadline)
            time.sleep(0.01)

    def test_without_the_variable_nothing_changes(self) -> None:
        del os.environ[PATH_VARIABLE]
        threads = threading.active_count()
        self.assertIs(type(self.start()), Scheduler)
        self.assertEqual((threading.active_count(), list(self.folder.iterdir())), (threads, []))

    def test_loaded_twice_it_writes_each_row_once_and_ends_its_threads(self) -> None:
        threads = threading.active_count()
        register()
        with self.assertNoLogs(LOGGER_NAME):
            scheduler = self.start()
            self.await_snapshot()
            self.serve(scheduler, [output({"a": 9}, new="a"), output({"a": 1})])
        self.assertEqual([row["total_scheduled_tokens"] for row in self.rows()], [9, 1])
        self.assertEqual(self.rows("kv_0.jsonl")[0]["total_blocks"], 10)
        self.assertEqual(threading.active_count(), threads)

    def test_the_schedulers_own_error_reaches_vllm(self) -> None:
        scheduler = self.start()
        self.addCleanup(scheduler.shutdown)
        with self.assertRaises(TypeError):
            scheduler.schedule()

    def test_steps_of_another_shape_are_counted(self) -> None:
        self.serve_with_one_warning([object(), output({"a": 1}), object()], "not understood")
        self.assertEqual((self.dropped(), sum("per_req" in row for row in self.rows())), (2, 1))

    def test_values_of_another_type_are_counted(self) -> None:
        numbered: Any = {7: 1}
        self.serve_with_one_warning([output(numbered)] * 3, "not understood")
        self.assertEqual(self.dropped(), 3)

    def test_steps_that_never_come_back_are_counted_and_forgotten(self) -> None:
        scheduler = self.start()
        with self.assertLogs(LOGGER_NAME):
            for _ in range(MAX_UNDER_WAY + 5):
                scheduler.schedule(output({"a": 1}))
        scheduler.shutdown()
        self.assertEqual(self.dropped(), 5)

    def test_a_pool_of_another_shape_costs_only_the_snapshots(self) -> None:
        with self.assertLogs(LOGGER_NAME), mock.patch(f"{Scheduler.__module__}.Pool", object):
            scheduler = self.start()
            self.await_snapshot()
            self.serve(scheduler, [output({"a": 1})])
        self.assertEqual((self.dropped("kv_0.jsonl") > 0, self.dropped(), len(self.rows())), (True, 0, 1))

    def test_a_scheduler_without_the_methods_is_left_alone(self) -> None:
        self.config.chosen = str
        with self.assertLogs(LOGGER_NAME):
            self.assertIs(type(self.start()), str)

    def test_a_scheduler_without_the_fields_serves(self) -> None:
        class Other(Scheduler):
            def __init__(self, *request_ids: str) -> None:
                pass

        self.config.chosen = Other
        self.serve_with_one_warning([object()], "parallel_config")

    def test_a_vllm_without_the_seam_serves(self) -> None:
        del sys.modules["vllm.config"].SchedulerConfig
        self.serve_with_one_warning([object()], "SchedulerConfig")

    def test_a_path_that_cannot_be_made_costs_one_warning(self) -> None:
        self.path.write_text("a file, and no folder")
        os.environ[PATH_VARIABLE] = str(self.path / "engine_0.jsonl")
        self.serve_with_one_warning([output({"a": 1})] * 3, "dropped_rows")
