"""How many CPU cores this process can keep busy."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import suppress


def usable_cores(process: str = "/proc/self") -> int:
    """Return the cores that the process may run on, or fewer under the CPU quota of its cgroup or of one above that."""
    cores = len(os.sched_getaffinity(0))
    with suppress(OSError):  # A hardened service may have no /proc.
        for directory, quota_files in _cgroups(process):
            # A cgroup without a quota has no such file, or has "max" (version 2) or -1 (version 1) in it.
            with suppress(OSError, ValueError):
                quota, period = map(int, " ".join(_read(f"{directory}/{name}") for name in quota_files).split())
                if quota > 0:
                    cores = min(cores, max(1, quota // period))
    return cores


def _cgroups(process: str) -> Iterator[tuple[str, tuple[str, ...]]]:
    """List the directory of each cgroup that holds the process, at any level, with the names of its quota's files."""
    paths = {}
    for line in _read(f"{process}/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        paths.update(dict.fromkeys(controllers.split(","), path))
    for line in _read(f"{process}/mountinfo").splitlines():
        mount, _, filesystem = line.partition(" - ")
        quota_files: tuple[str, ...]
        if filesystem.startswith("cgroup2 ") and "" in paths:
            path, quota_files = paths[""], ("cpu.max",)
        elif filesystem.startswith("cgroup ") and "cpu" in paths and "cpu" in filesystem.split()[-1].split(","):
            path, quota_files = paths["cpu"], ("cpu.cfs_quota_us", "cpu.cfs_period_us")
        else:
            continue
        # A container mounts only its own part of the hierarchy, which starts at `root`.
        root, mount_point = map(_unescaped, mount.split(" ")[3:5])
        levels = os.path.relpath(path, root).split("/")
        if ".." not in levels:
            for depth in range(len(levels) + 1):
                yield os.path.join(mount_point, *levels[:depth]), quota_files


def _unescaped(field: str) -> str:
    """Undo the kernel's octal escapes of spaces and backslashes. systemd's names of cgroups have backslashes."""
    return re.sub(r"\\([0-7]{3})", lambda octal: chr(int(octal[1], 8)), field)


def _read(path: str) -> str:
    with open(path, "rb") as file:
        return os.fsdecode(file.read())
