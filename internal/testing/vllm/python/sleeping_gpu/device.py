"""The platform, which keeps a GPU's defaults where the CPU platform would change them.

They are async scheduling, blocks of 16 tokens, and a worker in the engine's process.
"""

from typing import TYPE_CHECKING

from vllm.platforms.cpu import CpuPlatform

if TYPE_CHECKING:  # vllm.config imports the platform
    from vllm.config import VllmConfig


class SleepingPlatform(CpuPlatform):
    @classmethod
    def check_and_update_config(cls, vllm_config: "VllmConfig") -> None:
        vllm_config.parallel_config.worker_cls = "sleeping_gpu.worker.SleepingWorker"

    @classmethod
    def update_block_size_for_backend(cls, vllm_config: "VllmConfig") -> None:
        pass

    @classmethod
    def import_kernels(cls) -> None:
        pass

    @classmethod
    def register_triton_kernel_overrides(cls) -> None:
        pass
