"""The environment variables, and the files that they name."""

import math
import os
from dataclasses import dataclass
from pathlib import Path

from .problems import Problems

PATH_VARIABLE = "AGENTIC_STEP_LOG_PATH"
LIMIT_VARIABLE = "AGENTIC_STEP_LOG_MAX_MIB"
DEFAULT_LIMIT_MIB = 4096


@dataclass(frozen=True)
class Settings:
    """Where one rank writes, and how many bytes each of its two logs may take."""

    worker_id: str
    steps_path: Path
    snapshots_path: Path
    steps_limit: int
    snapshots_limit: int


def read_settings(rank: int | None, problems: Problems) -> Settings:
    """Reads the environment. The rank is None in a server that has only one."""
    given = os.environ[PATH_VARIABLE]
    path = Path(os.path.abspath(os.path.expanduser(given)))
    if given.endswith("/") or os.path.isdir(path):
        path /= "engine_0.jsonl"
    if rank is not None:
        path = path.with_stem(f"{path.stem}_rank{rank}")
    limit = _read_limit(problems)
    return Settings(
        worker_id=path.stem.removeprefix("engine_"),
        steps_path=path,
        snapshots_path=path.with_name("kv_" + path.name.removeprefix("engine_")),
        # Snapshots are far fewer than steps.
        steps_limit=limit - limit // 10,
        snapshots_limit=limit // 10,
    )


def _read_limit(problems: Problems) -> int:
    given = os.environ.get(LIMIT_VARIABLE) or str(DEFAULT_LIMIT_MIB)
    try:
        mib = float(given)
    except ValueError:
        mib = math.nan
    if not 0 < mib < 2**40:
        problems.warn(
            "limit", f"{LIMIT_VARIABLE}={given!r} is not a positive number; using {DEFAULT_LIMIT_MIB}"
        )
        mib = DEFAULT_LIMIT_MIB
    return int(mib * 2**20)
