"""A file of whole lines with a limit on its size."""

import contextlib
import fcntl
import io
import os
from pathlib import Path


class LogFile:
    """Appends to NAME.jsonl, which at half the limit replaces NAME.old.jsonl.

    It opens the file when needed, so a write may succeed after one that failed.
    """

    def __init__(self, path: Path, limit: int) -> None:
        self.path = path
        self._file_limit = limit // 2
        self._file: io.FileIO | None = None
        self._torn = False  # the file ends in the middle of a line

    def append(self, line: bytes) -> None:
        """Writes all of the line, or raises OSError and leaves none of it."""
        if len(line) > self._file_limit:
            raise OSError(f"a row of {len(line)} bytes does not fit the size limit")
        file = self._open()
        size = os.fstat(file.fileno()).st_size
        if size + self._torn + len(line) > self._file_limit:
            self.path.replace(self.path.with_stem(self.path.stem + ".old"))
            self.close()
            file, size = self._open(), 0
        if self._torn:
            line = b"\n" + line
        try:
            while line:
                line = line[os.write(file.fileno(), line) :]
        except OSError:
            with contextlib.suppress(OSError):
                file.truncate(size)
            self.close()
            raise
        self._torn = False

    def follow_path(self) -> None:
        """Lets go of a file that was moved or deleted, so that the next line starts a new one."""
        with contextlib.suppress(OSError):
            if self._file and os.path.samestat(os.fstat(self._file.fileno()), self.path.stat()):
                return
        self.close()

    def close(self) -> None:
        if self._file:
            with contextlib.suppress(OSError):
                self._file.close()
            self._file = None

    def _open(self) -> io.FileIO:
        if self._file:
            return self._file
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with contextlib.ExitStack() as on_failure:
            file = on_failure.enter_context(io.FileIO(self.path, "a+"))
            _lock(file)
            size = os.fstat(file.fileno()).st_size
            self._torn = size > 0 and os.pread(file.fileno(), 1, size - 1) != b"\n"
            on_failure.pop_all()
        self._file = file
        return file


def _lock(file: io.FileIO) -> None:
    """Keeps a second engine out: steps of two in one file would read as those of one."""
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise OSError("another engine writes it; give each its own path") from None
    except OSError:
        pass  # some network file systems have no locks
