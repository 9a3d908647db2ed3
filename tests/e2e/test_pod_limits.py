"""A tenant's confinement and limits, in a pod with no privileges and no cgroups."""

import os
import sqlite3
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from itertools import pairwise
from pathlib import Path

import psutil
import pytest

from clawmanager_client._base import landlock
from clawmanager_client.agent._reporting.cgroup import Cgroup
from tests.support import llm_env, wait_for, write_tree
from tests.support.pod import AS_ROOT
from tests.support.privileges import WITHOUT_LANDLOCK
from tests.support.transfer import transfer

pytestmark = pytest.mark.skipif(not AS_ROOT, reason="it needs several uids, and mounts")
TOKEN = "/var/run/secrets/kubernetes.io/serviceaccount/token"
NOTE = "WHY-A-PROGRAM-WAS-ENDED.txt"
ALLOCATE = """exec perl -e 'push @all, "x" x 2**22 while @all < 1000; print "unharmed"'"""
FILL = "dd if=/dev/zero of={} bs=1M count={} status=none"


def unique(number):
    """Here the pod kills all processes of a tenant's uid, so no other test may have that uid."""
    return number + 10 * os.getpid()


def start(pod, number, **fields):
    """With an instance agent."""
    number = unique(number)
    pod.mock.operate("create_instance", instance_id=number)
    env = {**llm_env("http://127.0.0.1:9/llm"), **pod.mock.env("", number)}
    pod.create(number, environment={**env, **fields.pop("environment", {})}, **fields)
    pod.wait_state(number, "running")
    return number


@pytest.fixture
def pod(pod):
    del pod.process.env["RUNTIME_GATEWAY_OWNS_UID"]
    return pod


def report(pod, number):
    return pod.mock.run("collect_system_info", instance_id=number)["result"]["system_info"]


def health(pod, number):
    return pod.mock.run("health_check", instance_id=number)["result"]["health"]


@pytest.mark.skipif(landlock.version() < 3, reason="this kernel's Landlock will not do")
@pytest.mark.parametrize("preload", [True, False], ids=["forked", "executed"])
def test_a_tenant_reaches_only_its_own_whatever_the_modes(pod, preload):
    secrets = f"mount -t tmpfs none /run && mkdir -p {Path(TOKEN).parent} && echo it > {TOKEN}"
    pod.be_stock(secrets)
    if not preload:
        launch = "import sys, hermes_agent.cli as c, hermes_agent.lite as l; l._OURSELVES = (sys.executable, '-Pm', 'hermes_agent'); c.main()"
        pod.process.command[-2:] = ["-c", launch]
    pod.start()
    own, other = (start(pod, n, gid=1000, environment=pod.as_member(n)) for n in (1, 2))
    # A user can set these variables, and name another user's Team.
    foreign = write_tree(pod.root / "teams/user-2/team-3-shared", {"plan": "theirs"})
    variables = {"CLAWMANAGER_TEAM_ID": "3", "CLAWMANAGER_TEAM_SHARED_DIR": str(foreign)}
    liar = start(pod, 3, gid=1000, environment=variables)
    for folder in (pod.team_folder(2), pod.workspace(other)):
        write_tree(folder, {"plan": "theirs"})
    subprocess.run(["chmod", "-R", "a+rwX", pod.root], check=False)  # Files come and go.
    for number, folder in ((own, pod.team_folder(2)), (own, pod.workspace(other)), (liar, foreign)):
        for attempt in (
            *("cat $F/plan", "ls $F", "ls $F/..", "touch $F/new", "rm $F/plan", "mv $F/plan ."),
            *(
                "ln -s $F/plan link; cat link; rm link",
                "perl -e 'truncate shift, 0 or die $!' $F/plan",
            ),
        ):
            assert "Permission denied" in pod.run(number, f"F={folder}; {attempt}"), attempt
        assert "failed" in pod.run(number, f"ln {folder}/plan stolen")
        assert (folder / "plan").read_text() == "theirs"
    assert "Permission denied" in pod.run(own, f"cat {TOKEN}")
    work = f"echo ok >$TMPDIR/a && mv $TMPDIR/a b && ln b {pod.team_folder(1)}/c && cat {pod.team_folder(1)}/*"
    assert pod.run(own, work) == "ok\n"
    assert health(pod, own)["confinement"]["status"] == "ok"
    assert pod.client.health().confinement_gap is None


def test_without_landlock_the_pod_says_so(pod):
    pod.process.command[:0] = WITHOUT_LANDLOCK
    pod.start()
    confinement = health(pod, start(pod, 1))["confinement"]
    assert confinement["status"] == "warning"
    for text in (confinement["reason"], pod.client.health().confinement_gap, pod.process.output()):
        assert "tenants are not confined" in text


def test_three_runaways_harm_no_fourth(pod):
    pod.be_stock()
    pod.start()
    hungry, writer = start(pod, 1, memory_mb=300), start(pod, 2, disk_quota_mb=100)
    spinner, calm = start(pod, 3, cpu_cores=1), start(pod, 4, memory_mb=300, disk_quota_mb=100)
    dashboards = {number: item["gateway_pid"] for number, item in pod.reported().items()}
    pod.give(writer, {"mine": "kept"})
    count = 2 * os.cpu_count()
    spin = f"for i in $(seq {count}); do perl -e '1 until -e \"stop\"' & done; wait"

    def are_lowered():
        with suppress(psutil.NoSuchProcess):
            return [p.nice() >= 11 for p in pod.processes(spinner) if p.name() == "perl"]

    with ThreadPoolExecutor() as threads:
        try:
            threads.submit(pod.run, spinner, spin)
            allocated = threads.submit(pod.run, hungry, ALLOCATE)
            fill = FILL.format("fill$i", 50)
            filled = threads.submit(
                pod.run, writer, f"for i in $(seq 200); do {fill}; done; echo all"
            )
            wait_for(
                lambda: pod.get(calm) == 401 and allocated.done() and filled.done(), timeout=90
            )
            wait_for(lambda: are_lowered() == [True] * count)
            wait_for(lambda: report(pod, spinner)["cpu"]["usage_percent"] > 5, "its own CPU use")
            assert report(pod, calm)["cpu"]["usage_percent"] < 50
        finally:
            (pod.workspace(spinner) / "stop").touch()
    assert "may use 300 MB" in allocated.result()
    assert "may take 100 MB" in filled.result()
    assert ("unharmed" in allocated.result(), filled.result().endswith("all\n")) == (False, False)
    assert {number: item["gateway_pid"] for number, item in pod.reported().items()} == dashboards
    assert {psutil.Process(pid).nice() for pid in dashboards.values()} == {os.nice(0) + 5}
    beats = [request["at"] for request in pod.mock.requests("podHeartbeat")] + [time.time()]
    assert max(later - earlier for earlier, later in pairwise(beats)) < 10

    wait_for(lambda: "perl" in health(pod, hungry)["limits"]["reason"])
    assert "may use 300 MB" in (pod.workspace(hungry) / NOTE).read_text()
    wait_for(lambda: health(pod, writer)["limits"]["status"] == "error")
    assert health(pod, calm)["limits"]["status"] == "ok"
    memory, disk = (report(pod, calm)[name] for name in ("memory", "disk"))
    assert (memory["total_bytes"], disk["total_bytes"]) == (300 << 20, 100 << 20)
    assert (0 < memory["used_bytes"] < 150 << 20, 0 < disk["used_bytes"] < 5 << 20) == (True, True)
    assert pod.run(writer, "rm fill* && cat home/.hermes/mine") == "kept"
    wait_for(lambda: health(pod, writer)["limits"]["status"] == "warning", timeout=60)


def test_one_call_cannot_take_the_volume(pod):
    pod.start()
    number = start(pod, 1, disk_quota_mb=100)
    pod.run(number, "fallocate -l 1G all")
    assert (pod.workspace(number) / "all").stat().st_blocks * 512 <= 100 << 20
    assert (
        "all"
        not in pod.run(
            number, "for i in $(seq 150); do fallocate -l 20M f$i; sleep 0.2; done; echo all"
        ).split()
    )


def test_a_program_is_ended_before_the_container_runs_out_of_memory(pod):
    parent = Cgroup().own_folder("memory")
    if not (parent and os.access(parent, os.W_OK)):
        pytest.skip("no writable cgroup v1")
    (container := parent / f"container-{os.getpid()}").mkdir()
    (container / "memory.limit_in_bytes").write_text(str(1500 << 20))
    pod.be_stock()
    pod.process.command[:0] = ["sh", "-c", f'echo $$ >{container}/cgroup.procs; exec "$@"', "sh"]
    try:
        pod.start()
        hungry, calm = start(pod, 1, memory_mb=8192), start(pod, 2)
        slowly = ALLOCATE.replace("while", "and select $u, $u, $u, 0.02 while")
        assert "the pod ran out of memory" in pod.run(hungry, slowly)
        assert "oom_kill 0" in (container / "memory.oom_control").read_text()
        assert (pod.get(hungry), pod.get(calm)) == (401, 401)
        assert "started again" not in pod.process.output()
    finally:
        pod.process.stop()
        wait_for(lambda: not (container / "cgroup.procs").read_text())
        container.rmdir()


def test_a_full_volume_is_named_as_the_cause(pod):
    pod.root.mkdir(exist_ok=True)
    pod.be_stock(
        f"mount -t tmpfs -o size=64k,mode=755 none {pod.root}",
        f"head -c 56k /dev/zero >{pod.root}/full",
    )
    pod.start()
    pod.create(number := unique(1))
    message = pod.wait_state(number, "error")["error_message"]
    assert message == "workspace_unusable: the volume of the workspaces is full"


def test_the_writer_is_ended_be_it_slow_or_many_and_no_bystander(pod):
    def writer(name, kilobytes, pause, times):
        """The shell may quote a job that was killed, so the last word is not in the command."""
        loop = f'syswrite F, "x" x {kilobytes << 10} and select $u, $u, $u, {pause} for 1..{times}'
        return f"""perl -e 'open F, ">{name}"; {loop}; print "un", "harmed"'"""

    pod.start()
    number = start(pod, 1, disk_quota_mb=50)
    workspace = pod.workspace(number)
    with ThreadPoolExecutor() as threads:
        idle = """perl -e 'open F, ">old"; syswrite F, "x" x 3e6; sleep 1 until -e "stop"; print "fine"'"""
        bystander = threads.submit(pod.run, number, idle)
        try:
            wait_for((workspace / "old").exists)
            pod.run(number, "head -c 60M /dev/zero >large")
            wait_for(lambda: health(pod, number)["limits"]["status"] == "error")
            assert "unharmed" not in pod.run(number, writer("slow", 100, 0.1, 600))
            many = f"for i in $(seq 30); do {writer('many', 20, 0.1, 600)} & done; wait"
            assert "unharmed" not in pod.run(number, many.replace(">many", ">many$$"))
        finally:
            (workspace / "stop").touch()
    assert bystander.result() == "fine"


def test_a_tenant_near_its_limits_can_import_its_own_export(pod):
    pod.be_stock()
    pod.start()
    number = start(pod, 1, disk_quota_mb=100, memory_mb=150)
    with closing(sqlite3.connect(pod.home(number) / "state.db")) as database:
        database.execute("CREATE TABLE chats AS SELECT zeroblob(90 << 20)")
    pod.give(number, {})
    code, archive, errors = transfer(pod, number, "export")
    assert (code, errors) == (0, "")
    assert transfer(pod, number, "import", archive) == (0, b"", "")
    assert (pod.get(number), "was ended" in pod.process.output()) == (401, False)
