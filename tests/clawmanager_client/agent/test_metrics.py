import os
import subprocess
from types import SimpleNamespace

import psutil
import pytest

from clawmanager_client.agent import Clock
from clawmanager_client.agent._core.events import Event, Events
from clawmanager_client.agent._reporting import metrics as sampling
from clawmanager_client.agent._reporting.cgroup import Cgroup
from clawmanager_client.agent._reporting.disk_use import DiskUse, used_bytes
from clawmanager_client.agent._reporting.metrics import Metrics
from tests.support import write_tree

HOST = (len(os.sched_getaffinity(0)), psutil.virtual_memory().total)
V1 = {"cpu/cpu.cfs_period_us": "100000", "memory/memory.usage_in_bytes": "300"}


def disk_use(home, limit=None, reactions=()):
    options = SimpleNamespace(
        environ={}, in_lite_pod=False, settings=SimpleNamespace(disk_limit_bytes=limit)
    )
    shared = SimpleNamespace(options=options, clock=Clock(), events=Events())
    shared.events.reactions = dict(reactions)
    return DiskUse(home, shared)


def sample(tmp_path, own, files):
    tree = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    root = write_tree(tmp_path, {"proc/self/cgroup": own, **tree})
    return Metrics("test", disk_use(tmp_path), Cgroup(root)).sample()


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


@pytest.mark.parametrize(
    ("own", "files"),
    [
        (
            "0::/",
            {
                "memory.max": "1000",
                "memory.current": "900",
                "memory.stat": "anon 200\nfile 700\nshmem 100\nactive_file 250\ninactive_file 350\n",
            },
        ),
        (
            "4:memory:/",
            {
                "memory/memory.limit_in_bytes": "1000",
                "memory/memory.usage_in_bytes": "900",
                "memory/memory.stat": "active_file 1\ntotal_active_file 250\ntotal_inactive_file 350",
            },
        ),
    ],
)
def test_used_memory_leaves_out_page_cache(tmp_path, own, files):
    memory = sample(tmp_path, own, files).system_info.memory
    assert (memory.used_bytes, memory.total_bytes, memory.mem_available_bytes) == (300, 1000, 700)


@pytest.mark.parametrize(
    ("own", "limit", "counter", "text"),
    [
        ("0::/", {"cpu.max": "50000 100000"}, "cpu.stat", "usage_usec {}000\nuser_usec 1\n"),
        (
            "1:cpu,cpuacct:/",
            {**V1, "cpu/cpu.cfs_quota_us": "50000"},
            "cpuacct/cpuacct.usage",
            "{}000000\n",
        ),
    ],
)
def test_cpu_is_the_share_of_the_limit(tmp_path, monkeypatch, own, limit, counter, text):
    def percent_at(seconds, used_ms):
        monkeypatch.setattr(sampling, "time", SimpleNamespace(monotonic=lambda: seconds))
        write_tree(tmp_path / "sys/fs/cgroup", {counter: text.format(used_ms)})
        return metrics.sample().system_info.cpu.usage_percent

    write_tree(tmp_path / "sys/fs/cgroup", {**limit, counter: ""})
    cgroup = Cgroup(write_tree(tmp_path, {"proc/self/cgroup": own}))
    metrics = Metrics("test", disk_use(tmp_path), cgroup)
    readings = [(100, 7000), (104, 7500), (104.1, 7600), (108, 9600)]
    assert [percent_at(*reading) for reading in readings] == [None, 25, 25, 100]


def test_the_disk_is_the_volume_or_on_a_shared_one_the_instances_own_files(tmp_path):
    asked = []
    disk = disk_use(tmp_path, 10 << 30, {Event.DISK_CHANGED: [lambda: asked.append(True)]})
    assert disk.share_of(500 << 30, 900 << 30) == (None, 10 << 30)
    disk.used_bytes = 8192
    assert (disk.share_of((500 << 30) + 4096, 900 << 30), asked) == ((8192, 10 << 30), [])
    assert (disk.share_of(501 << 30, 900 << 30), asked) == ((8192, 10 << 30), [True])
    assert (disk.share_of(3 << 30, 9 << 30), asked) == ((3 << 30, 9 << 30), [True, True])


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
