"""Lets SGLang start without the kernels that are compiled for GPUs.

It then takes its own paths in plain PyTorch. Python imports this file at its start
if the folder is on PYTHONPATH.
"""

import sys
from collections.abc import Callable, Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import NoReturn


class AbsentKernels(ModuleType):
    """A module from which any function can be imported, and none called."""

    def __getattr__(self, name: str) -> Callable[..., NoReturn]:
        if name.startswith("__"):
            raise AttributeError(name)

        def absent(*args: object, **kwargs: object) -> NoReturn:
            raise NotImplementedError(f"{self.__name__}.{name} needs a GPU")

        return absent


def needs_gpu(module: str) -> bool:
    if module == "sgl_kernel.scalar_type":
        return False  # SGLang has a stand-in of its own, if this import fails
    return module.split(".")[0] == "sgl_kernel" or module == "torchvision._meta_registrations"


class Finder(MetaPathFinder, Loader):
    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        return ModuleSpec(fullname, self, is_package=True) if needs_gpu(fullname) else None

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return AbsentKernels(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        pass


sys.meta_path.insert(0, Finder())
