"""A vLLM platform whose device only sleeps. Everything above the worker is vLLM's own."""


def platform_name() -> str:
    return "sleeping_gpu.device.SleepingPlatform"
