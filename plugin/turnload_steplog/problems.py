"""Warnings, one for each kind of trouble."""

import logging
import threading

# A logger below "vllm" has vLLM's handlers and format.
LOGGER_NAME = "vllm.turnload_steplog"


class Problems:
    """Warns of each kind of trouble once, since most kinds recur at every step."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._seen: set[str] = set()

    def warn(self, kind: str, message: str) -> None:
        with self._lock:
            if kind in self._seen:
                return
            self._seen.add(kind)
        logging.getLogger(LOGGER_NAME).warning("turnload step log: %s. Serving goes on.", message)

    def disk(self, cause: object) -> None:
        self.warn("disk", f"{cause}; rows that cannot be written are counted as dropped_rows")

    def unknown_vllm(self, cause: object) -> None:
        self.warn("vllm", f"this vLLM is not understood ({cause!r}); rows are missing")
