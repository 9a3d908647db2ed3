import os
import subprocess

import psutil
import pytest

from clawmanager_client.agent._cgroup import Cgroup
from clawmanager_client.agent._disk_use import used_bytes
from clawmanager_client.agent._metrics import Metrics
from tests.support import write_tree

HOST = (len(os.sched_getaffinity(0)), psutil.virtual_memory().total)
V1 = {"cpu/cpu.cfs_period_us": "100000", "memory/memory.usage_in_bytes": "300"}


def sample(tmp_path, own, files):
    tree = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    root = write_tree(tmp_path, {"proc/self/cgroup": own, **tree})
    return Metrics("test", tmp_path, Cgroup(root)).sample()


@pytest.mark.parametrize(
    ("own", "files", "expected"),
    [
        (
            "0::/",
            {"cpu.max": "50000 100000", "memory.max": "1000", "memory.current": "300"},
            (0.5, 1000, 700),
        ),
        ("0::/", {"memory.max": "1000", "memory.current": "1200"}, (HOST[0], 1000, 0)),
        ("0::/", {"cpu.max": "max 100000", "memory.max": "max"}, HOST),
        (
            "0::/pod/app",
            {"pod/app/memory.max": "max", "pod/memory.max": "1000", "pod/memory.current": "300"},
            (HOST[0], 1000, 700),
        ),
        (
            "4:memory:/docker/x\n1:cpu,cpuacct:/docker/x",
            {**V1, "cpu/cpu.cfs_quota_us": "25000", "memory/memory.limit_in_bytes": "1000"},
            (0.25, 1000, 700),
        ),
        (
            "4:memory:/",
            {**V1, "cpu/cpu.cfs_quota_us": "-1", "memory/memory.limit_in_bytes": str(2**63 - 4096)},
            HOST,
        ),
        ("", {}, HOST),
    ],
)
def test_cgroup_limits_or_else_the_host(tmp_path, own, files, expected):
    info = sample(tmp_path, own, files).system_info
    found = (info.cpu.cores, info.memory.mem_total_bytes, info.memory.mem_available_bytes)
    assert found[: len(expected)] == expected


def test_one_collector_that_fails_spares_the_rest(tmp_path):
    taken = sample(tmp_path, "0::/", {"cpu.max": "garbage"})
    assert [problem.partition(":")[0] for problem in taken.problems] == ["cpu"]
    assert taken.system_info.model_dump(exclude_none=True).keys() >= {"memory", "disk", "network"}


def test_disk_use_is_what_du_says(tmp_path):
    write_tree(tmp_path, {"a/b": b"x" * 100_000, ".hidden": "x"})
    os.link(tmp_path / "a/b", tmp_path / "again")
    (tmp_path / "out").symlink_to("/usr")
    du = int(subprocess.check_output(["du", "-sB1", tmp_path]).split()[0])
    assert used_bytes(tmp_path) + tmp_path.stat().st_blocks * 512 == du
