"""Loads NIXL before PyTorch: its own protobuf crashes if conda-forge's came first."""

import ctypes
import sysconfig
from pathlib import Path

ctypes.CDLL(next(Path(sysconfig.get_path("platlib")).glob("nixl_cu13/_bindings*.so")))
