"""Counting the usable cores, from files laid out as the kernel lays out /proc and the cgroup hierarchies."""

import os

import pytest

from pgkeras.cores import usable_cores

ALLOWED = len(os.sched_getaffinity(0))
VERSION_2 = "30 20 0:26 {root} {top}/unified rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate"
VERSION_1 = "31 20 0:27 {root} {top}/cpu rw - cgroup cgroup rw,cpu,cpuacct"
CPUSET = "32 20 0:28 {root} {top}/cpuset rw - cgroup cgroup rw,cpuset"


def version_1(directory, quota):
    return {f"{directory}/cpu.cfs_quota_us": quota, f"{directory}/cpu.cfs_period_us": 100000}


@pytest.mark.skipif(ALLOWED < 2, reason="on one core, no quota makes a difference")
@pytest.mark.parametrize(
    ("membership", "root", "files", "expected"),
    [
        ("0::/", "/", {"unified/cpu.max": "100000 100000"}, 1),
        ("0::/", "/", {"unified/cpu.max": "max 100000"}, ALLOWED),
        ("0::/", "/", {"unified/cpu.max": "99900000 100000"}, ALLOWED),
        ("0::/db/pg", "/", {"unified/db/pg/cpu.max": "20000 100000"}, 1),
        ("0::/db/pg", "/", {"unified/db/pg/cpu.max": "800000 100000", "unified/db/cpu.max": "75000 50000"}, 1),
        ("0::/db/pg", "/", {"unified/web/cpu.max": "100000 100000"}, ALLOWED),
        ("3:cpu,cpuacct:/db/pg\n2:cpuset:/\n0::/", "/", version_1("cpu/db/pg", -1) | version_1("cpu/db", 100000), 1),
        ("3:cpu,cpuacct:/db\n2:cpuset:/db", "/", version_1("cpu/db", -1) | version_1("cpuset/db", 100000), ALLOWED),
        ("3:cpu,cpuacct:/box\\x2d1", "/box\\134x2d1", version_1("cpu", 100000), 1),
        ("3:cpu,cpuacct:/box/pg", "/box", version_1("cpu/pg", 100000), 1),
        ("3:cpu,cpuacct:/other", "/box", version_1("cpu", 100000), ALLOWED),
    ],
)
def test_the_lowest_quota_above_the_process_limits_its_cores(tmp_path, membership, root, files, expected):
    mounts = "\n".join([VERSION_2, VERSION_1, CPUSET]).format(root=root, top=tmp_path)
    for name, content in {"cgroup": membership, "mountinfo": mounts, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    assert usable_cores(str(tmp_path)) == expected


def test_without_proc_every_allowed_core_counts(tmp_path):
    assert usable_cores(str(tmp_path)) == ALLOWED
