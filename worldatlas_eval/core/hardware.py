"""What the machine offers: the cores this process may really use, and their arithmetic."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path


def usable_cores() -> int:
    """The least of the affinity mask, a container's CPU quota and a Slurm allocation."""
    limits = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    limits += cgroup_quotas(Path("/sys/fs/cgroup"), Path("/proc/self/cgroup"))
    if (allocated := os.environ.get("SLURM_CPUS_PER_TASK", "")).isdecimal():
        limits.append(int(allocated))
    return max(min(limits), 1)


def cgroup_quotas(root: Path, membership: Path) -> Iterator[int]:
    """The CPU quota, in cores, of this process's control group and of each group above it."""
    groups = {Path()}
    with suppress(OSError):
        for line in membership.read_text().splitlines():
            group = Path(line.split(":", 2)[2].lstrip("/"))
            groups |= {group, *group.parents}
    for group in groups:
        version_2 = [root / group / "cpu.max"]
        version_1 = [root / "cpu" / group / name for name in ("cpu.cfs_quota_us", "cpu.cfs_period_us")]
        for files in (version_2, version_1):
            with suppress(OSError, ValueError):  # no such controller, or a quota of "max"
                quota, period = (int(word) for file in files for word in file.read_text().split())
                if quota > 0:
                    yield math.ceil(quota / period)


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
