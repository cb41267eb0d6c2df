"""The step log: what the scheduler gave the worker, and when the worker ran it."""

import time
from dataclasses import dataclass
from json.encoder import encode_basestring_ascii as quote

from .log import Log
from .scheduler import Request, Scheduler, SchedulerOutput

# vLLM has a step under way for each pipeline stage, and one more under async scheduling.
MAX_UNDER_WAY = 64


@dataclass(slots=True)
class Step:
    """A row of the step log. The scheduler's thread fills it, and the log's thread encodes it."""

    step_id: int
    tokens: dict[str, int]  # by request id
    prefilling: set[str]
    new: set[str]
    resumed: set[str]
    preempted: list[str]
    running: int
    waiting: int
    unix: float
    monotonic: float
    done_unix: float = 0.0

    def request_count(self) -> int:
        return len(self.tokens) + len(self.preempted)

    def encode(self, worker_id: str) -> bytes:
        # json.dumps takes several times as long, and holds the GIL meanwhile.
        unusual = self.prefilling | self.new | self.resumed
        parts = [
            self._encode_part(rid, count)
            if count != 1 or rid in unusual
            else f'{{"rid":{quote(rid)},"n":1,"phase":"decode","is_new":false,"is_resumed":false}}'
            for rid, count in self.tokens.items()
        ]
        total = sum(self.tokens.values())
        prefill = sum(self.tokens[rid] for rid in self.prefilling)
        return (
            f'{{"t_unix":{self.unix:.6f},"t_done_unix":{self.done_unix:.6f},'
            f'"t_monotonic":{self.monotonic:.6f},"step_id":{self.step_id},"worker_id":{quote(worker_id)},'
            f'"total_scheduled_tokens":{total:d},"prefill_tokens":{prefill:d},'
            f'"decode_tokens":{total - prefill:d},'
            f'"n_new":{len(self.new)},"n_resumed":{len(self.resumed)},'
            f'"n_running_scheduled":{len(parts) - len(self.new) - len(self.resumed)},'
            f'"n_running_total":{self.running:d},"n_waiting":{self.waiting:d},"n_preempted":{len(self.preempted)},'
            f'"preempted_ids":[{",".join(map(quote, self.preempted))}],"per_req":[{",".join(parts)}]}}\n'
        ).encode()

    def _encode_part(self, rid: str, count: int) -> str:
        phase = "prefill" if rid in self.prefilling else "decode"
        new = "true" if rid in self.new else "false"
        resumed = "true" if rid in self.resumed else "false"
        return f'{{"rid":{quote(rid)},"n":{count:d},"phase":"{phase}","is_new":{new},"is_resumed":{resumed}}}'


class StepTracker:
    """Follows each step from the scheduler to the worker's answer, on the scheduler's thread."""

    def __init__(self, scheduler: Scheduler, log: Log) -> None:
        self._scheduler = scheduler
        self._log = log
        self._next_id = 0
        self._mid_prefill: set[str] = set()
        # By id() of the output, which is kept so that no other object gets that id.
        self._under_way: dict[int, tuple[SchedulerOutput, Step]] = {}
        self._last_done = 0.0

    def scheduled(self, output: SchedulerOutput) -> None:
        preempted = sorted(output.preempted_req_ids or ())
        self._mid_prefill.difference_update(output.finished_req_ids, preempted)
        if not output.num_scheduled_tokens and not preempted:
            return  # an engine with a KV connector spins through empty steps
        self._under_way[id(output)] = (output, self._describe(output, preempted))
        if len(self._under_way) > MAX_UNDER_WAY:
            del self._under_way[next(iter(self._under_way))]
            raise RuntimeError("scheduled steps do not come back")

    def finished(self, output: SchedulerOutput) -> None:
        entry = self._under_way.pop(id(output), None)
        if entry is None:
            return
        step = entry[1]
        now, step.done_unix = time.monotonic(), time.time()
        # Under async scheduling, a step is scheduled while the one before it still runs.
        step.monotonic = max(step.monotonic, self._last_done)
        step.unix = step.done_unix - (now - step.monotonic)
        self._last_done = now
        self._log.add(step)

    def _describe(self, output: SchedulerOutput, preempted: list[str]) -> Step:
        step_id = self._next_id
        self._next_id += 1
        requests = self._scheduler.requests
        tokens = dict(output.num_scheduled_tokens)

        # Model runner V2 lists a resumed request among the new ones.
        admitted = {request.req_id for request in output.scheduled_new_reqs}
        admitted.update(output.scheduled_cached_reqs.resumed_req_ids)
        resumed = {rid for rid in admitted if requests[rid].num_preemptions}

        drafts = output.scheduled_spec_decode_tokens
        prefilling = {
            rid for rid, count in tokens.items() if count > 1 and count > 1 + len(drafts.get(rid, ()))
        }
        prefilling.update(rid for rid in self._mid_prefill if rid in tokens)
        prefilling.update(rid for rid in admitted if _starts_with_prefill(requests[rid]))
        self._mid_prefill -= prefilling
        self._mid_prefill.update(rid for rid in prefilling if requests[rid].is_prefill_chunk)

        running, waiting = self._scheduler.get_request_counts()
        return Step(
            step_id=step_id,
            tokens=tokens,
            prefilling=prefilling,
            new=admitted - resumed,
            resumed=resumed,
            preempted=preempted,
            running=running,
            waiting=waiting,
            unix=time.time(),
            monotonic=time.monotonic(),
        )


def _starts_with_prefill(request: Request) -> bool:
    """Reports whether an admitted request prefills even if it is given a single token.

    A decode worker starts every request with one token, and so may a request that resumes
    from the cache. As prefills, they would show interference where there is none.
    """
    transfer = request.kv_transfer_params or {}
    prefilled_elsewhere = "do_remote_prefill" in transfer and not transfer.get("do_remote_decode")
    return request.is_prefill_chunk or not (prefilled_elsewhere or request.num_preemptions)
