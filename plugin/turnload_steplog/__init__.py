"""A vLLM plugin that writes turnload's step logs and KV snapshots.

It runs inside production engines, so it only reads the scheduler, keeps the disk off the
scheduler's thread, and turns each of its own failures into one warning and counted rows.
"""

import os

from .settings import PATH_VARIABLE


def register() -> None:
    """Is called by vLLM in each of its processes, perhaps more than once."""
    if os.environ.get(PATH_VARIABLE):
        from .hook import install

        install()
