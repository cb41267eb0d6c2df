from typing import Any
from unittest import mock

from turnload_steplog.log import Log
from turnload_steplog.logfile import LogFile
from turnload_steplog.problems import Problems
from turnload_steplog.steps import StepTracker

from .fakes import FolderTest, Request, Scheduler, output


class StepTest(FolderTest):
    def setUp(self) -> None:
        super().setUp()
        scheduler: Any = Scheduler("a", "b", "c")
        self.scheduler = scheduler
        file = LogFile(self.path, 1 << 20)
        self.addCleanup(file.close)
        self.log = Log(file, "0", Problems())
        self.tracker = StepTracker(self.scheduler, self.log)
        self.now = 0.0
        clock = mock.Mock(monotonic=lambda: self.now, time=lambda: 1_700_000_000 + self.now)
        patch = mock.patch("turnload_steplog.steps.time", clock)
        patch.start()
        self.addCleanup(patch.stop)

    def step(self, scheduled: Any) -> dict[str, Any]:
        self.tracker.scheduled(scheduled)
        self.now += 0.25
        self.tracker.finished(scheduled)
        self.log.flush()
        return self.rows()[-1]

    def phases(self, scheduled: Any) -> list[str]:
        return [part["phase"] for part in self.step(scheduled)["per_req"]]

    def test_a_row_has_the_released_format(self) -> None:
        self.scheduler.requests["c"].num_preemptions = 1
        row = self.step(output({"a": 1, "b": 30, "c": 500}, new="b", resumed="c", preempted="e d"))
        expected = {
            "t_unix": 1_700_000_000,
            "t_done_unix": 1_700_000_000.25,
            "t_monotonic": 0,
            "step_id": 0,
            "worker_id": "0",
            "total_scheduled_tokens": 531,
            "prefill_tokens": 530,
            "decode_tokens": 1,
            "n_new": 1,
            "n_resumed": 1,
            "n_running_scheduled": 1,
            "n_running_total": 3,
            "n_waiting": 7,
            "n_preempted": 2,
            "preempted_ids": ["d", "e"],
            "per_req": [
                {"rid": "a", "n": 1, "phase": "decode", "is_new": False, "is_resumed": False},
                {"rid": "b", "n": 30, "phase": "prefill", "is_new": True, "is_resumed": False},
                {"rid": "c", "n": 500, "phase": "prefill", "is_new": False, "is_resumed": True},
            ],
        }
        self.assertEqual(row, expected)

    def test_a_step_scheduled_early_starts_when_the_one_before_ends(self) -> None:
        decode, prefill = output({"a": 1}), output({"a": 1, "b": 2000}, new="b")
        self.tracker.scheduled(decode)
        self.now = 0.5
        self.tracker.scheduled(prefill)
        self.now = 10
        self.tracker.finished(decode)
        self.now = 63
        self.tracker.finished(prefill)
        self.now = 100
        self.step(output({"a": 1}))
        times = [(row["t_monotonic"], row["t_done_unix"] - row["t_unix"]) for row in self.rows()]
        self.assertEqual(times, [(0, 10), (10, 53), (100, 0.25)])

    def test_every_chunk_of_a_prompt_is_prefill_even_one_of_a_single_token(self) -> None:
        request = self.scheduler.requests["a"]
        request.is_prefill_chunk = True
        self.assertEqual(self.phases(output({"a": 1}, new="a")), ["prefill"])
        self.assertEqual(self.phases(output({"a": 512})), ["prefill"])
        self.assertEqual(self.phases(output({"b": 1})), ["decode"])
        request.is_prefill_chunk = False
        self.assertEqual(self.phases(output({"a": 1})), ["prefill"])
        self.assertEqual(self.phases(output({"a": 1})), ["decode"])

    def test_one_token_is_prefill_unless_the_request_was_prefilled_before(self) -> None:
        to_prefill = {"do_remote_decode": True, "do_remote_prefill": False}
        # The connector clears do_remote_prefill once it has asked for the blocks.
        to_decode = {"do_remote_decode": False, "do_remote_prefill": False}
        for request, phase in [
            (Request("a"), "prefill"),
            (Request("a", kv_transfer_params=to_prefill), "prefill"),
            (Request("a", kv_transfer_params=to_decode), "decode"),
            (Request("a", num_preemptions=1), "decode"),
        ]:
            with self.subTest(request):
                self.scheduler.requests["a"] = request
                self.assertEqual(self.phases(output({"a": 1}, new="a")), [phase])

    def test_draft_tokens_are_decode(self) -> None:
        row = self.step(output({"a": 4}, drafts={"a": [7, 8, 9]}))
        self.assertEqual((row["prefill_tokens"], row["decode_tokens"], row["per_req"][0]["n"]), (0, 4, 4))

    def test_a_resumed_request_that_is_listed_as_new_is_resumed(self) -> None:
        self.scheduler.requests["a"].num_preemptions = 1
        row = self.step(output({"a": 90}, new="a"))
        self.assertEqual((row["n_new"], row["n_resumed"], row["per_req"][0]["is_new"]), (0, 1, False))

    def test_an_empty_step_has_no_row_unless_it_preempts(self) -> None:
        self.step(output({"a": 1}))
        self.step(output({}))
        self.step(output({}, preempted="a"))
        self.assertEqual([(row["step_id"], row["n_preempted"]) for row in self.rows()], [(0, 0), (1, 1)])

    def test_a_request_cancelled_in_its_prefill_is_forgotten(self) -> None:
        self.scheduler.requests["a"].is_prefill_chunk = True
        self.step(output({"a": 512}, new="a"))
        self.step(output({}, finished="a"))
        self.assertEqual(self.tracker._mid_prefill, set())

    def test_any_request_id_stays_one_string(self) -> None:
        rid = 'x"\\\n\x1b,é\ud800'
        self.scheduler.requests[rid] = Request(rid)
        for count in (1, 2):
            self.assertEqual(self.step(output({rid: count}))["per_req"][0]["rid"], rid)
