"""What the machine offers: the cores this process may really use, and their arithmetic."""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path

import loky


def usable_cores() -> int:
    """The least of the affinity mask and a container's CPU quota, which loky knows, and a Slurm allocation."""
    cores: int = loky.cpu_count()
    allocated = os.environ.get("SLURM_CPUS_PER_TASK", "")
    return max(min(cores, int(allocated)), 1) if allocated.isdecimal() else cores


@cache
def _cpu_flags() -> frozenset[str]:
    with suppress(OSError):
        return frozenset(Path("/proc/cpuinfo").read_text().split())
    return frozenset()


def cpu_has_bfloat16() -> bool:
    """Whether the CPU multiplies bfloat16 natively. Emulated, it is slower than float32."""
    return bool(_cpu_flags() & {"avx512_bf16", "amx_bf16"})


def cpu_has_int8() -> bool:
    """Whether torch multiplies bytes natively on this CPU."""
    return "avx512_vnni" in _cpu_flags()


def may_have_gpu() -> bool:
    """False where it is certain that torch would find no GPU, which then need not be imported to ask."""
    return os.name == "nt" or any(map(os.path.exists, ("/dev/nvidiactl", "/dev/dxg", "/dev/kfd")))
