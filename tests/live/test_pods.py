"""What only a real kubelet, containerd and runc can show. `./dev cluster` runs these."""

import io
import os
import secrets
import tarfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import groupby

import pytest

from tests.live.node.pods import pod_of
from tests.live.team import LiveTeam
from tests.live.user import PATIENCE, InstancePage
from tests.support import skill_md, wait_for

pytestmark = [
    pytest.mark.cluster,
    pytest.mark.skipif(not os.environ.get("LIVE_NODE_DISKS"), reason="it needs ./dev cluster"),
]


def in_terminal(cluster, page, command):
    """Has the model run it, and returns what the model is shown."""
    command += f" # {secrets.token_hex(4)}"
    assert page.chat(f"run: {command}") == "pong"
    turns = (r["messages"] for r in cluster.model.requests if command in str(r["messages"]))
    return next(messages[-1]["content"] for messages in turns if messages[-1]["role"] == "tool")


def health(page):
    return page.runtime().get("health") or {}


def with_files(archive, files):
    """An export, with more files in its home."""
    with (
        tarfile.open(fileobj=io.BytesIO(archive)) as old,
        tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as new,
    ):
        for entry in old:
            new.addfile(entry, old.extractfile(entry) if entry.isfile() else None)
        for name, text in files.items():
            entry = tarfile.TarInfo(f".hermes/{name}")
            entry.size = len(text)
            new.addfile(entry, io.BytesIO(text.encode()))
    return buffer.getvalue()


def test_a_pro_instance_has_true_figures_takes_an_import_and_keeps_its_volume(
    cluster, user, create
):
    def figures(part):
        return page.runtime()["system_info"][part]

    def cgroup(script):
        return int(pod.run(f"cd /sys/fs/cgroup; echo $(({script}))"))

    skill, imported = user.import_skill(user.name("weather")), user.name("imported")
    pod = pod_of(cluster, page := create(skills=[skill]))
    try:
        page.wait_listed(skill["name"])
        assert page.details()["agent"]["status"] == "online"
        assert (figures("cpu")["cores"], figures("memory")["total_bytes"]) == (1, 2 << 30)
        in_use = r"$(cat memory.current) $(sed -n 's/^\(in\)\?active_file /- /p' memory.stat)"
        page.wait(
            lambda: 0.8 < figures("memory")["used_bytes"] / cgroup(in_use) < 1.2, "memory", 90
        )
        page.wait(lambda: figures("cpu")["usage_percent"] < 60, "a quiet container")
        busy = pod.run("while :; do :; done </dev/null &>/dev/null & echo $!")
        page.wait(lambda: figures("cpu")["usage_percent"] > 70, "its one core to be in use")
        pod.run(f"kill {busy}")

        files = {f"skills/{imported}/SKILL.md": skill_md(imported, user.tag)}
        page.import_home(with_files(page.export_home(), files))
        page.wait_listed(skill["name"], imported)
        page.wait(lambda: health(page).get("bootstrap_config") == "ok", "its settings")
        pod.run("hermes cron list")
        assert pod.run("find /config/.hermes ! -user abc") == ""
    finally:
        print(pod.output())

    user.call("POST", f"{page.path}/restart")
    page.wait(lambda: pod_of(cluster, page).uid != pod.uid, "its new pod")
    assert page.run("health-check")["status"] == "succeeded"
    assert user.tag in pod_of(cluster, page).run(f"cat /config/.hermes/skills/{imported}/SKILL.md")
    page.wait_listed(skill["name"], imported)


def test_a_lite_instance_chats_sleeps_is_restored_and_outlives_its_pod(
    cluster, lite_pod, create_lite
):
    page = create_lite()
    (pod,), home = lite_pod.pods(), lite_pod.home(page)
    assert str(200_000 + page.id) in in_terminal(cluster, page, "id -u | tee $HERMES_HOME/kept")

    page.wait(lambda: f"gw-{page.id}-1 is asleep" in pod.output(), "its sleep")
    assert page.status() == "running"
    assert page.opens()

    archive = page.export_home()
    (home / "newer").touch()
    page.import_home(archive)
    assert ((home / "kept").exists(), (home / "newer").exists()) == (True, False)
    page.wait(page.opens, "the dashboard")

    text = f"take your time {secrets.token_hex(4)}"
    answer = cluster.model.hold(text)
    with ThreadPoolExecutor() as threads:
        threads.submit(page.chat, text)
        page.wait(lambda: text in str(cluster.model.requests[-3:]), "the turn to begin")
        last_words = threads.submit(pod.output, "--follow")
        began = time.monotonic()
        pod.delete()
        print(f"The pod was gone after {time.monotonic() - began:.0f} s")
        answer.set()
    # The kubelet would have killed it before it could say this.
    assert last_words.result().endswith("stopped")
    page.wait(page.opens, "the dashboard, in the new pod")
    assert page.chat("ping") == "pong"
    assert (home / "kept").exists()


def test_a_tenant_reaches_no_other_teams_folder_and_its_runaway_ends_nobody_else(
    cluster, lite_pod, user
):
    def start_team():
        team = LiveTeam(user, cluster.redis_url)
        members = user.call("GET", f"/teams/{team.id}")["members"]
        (writer,) = (member for member in members if member["member_key"] == "writer")
        page = InstancePage(user, writer["instance_id"])
        page.wait(page.opens, "the dashboard")
        return page, next(cluster.workspaces.glob(f"teams/*/team-{team.id}-shared"))

    (first, own), (second, other) = start_team(), start_team()
    for folder, text in ((own, "our plan"), (other, "their plan")):
        (folder / "plan").write_text(text)
    token = "/var/run/secrets/kubernetes.io/serviceaccount/token"
    shown = in_terminal(cluster, first, f"cat {own}/plan {other}/plan {token}")
    assert ("our plan" in shown, shown.count("Permission denied")) == (True, 2), shown

    (pod,) = lite_pod.pods()
    agent_of_second = f"pgrep --oldest --uid {200_000 + second.id} --full 'python.* hermes_agent'"
    before = pod.run(agent_of_second)
    assert "memory" in in_terminal(cluster, first, "tail /dev/zero")
    assert (pod.restarts(), pod.run(agent_of_second)) == (0, before)
    assert second.opens()


@contextmanager
def watching_copies(cluster, page):
    """Yields a function that gives the sets of pods which have run the tenant, in order."""
    # A killed process that waits for its file server has no memory left, and runs no more. The pod
    # kills with a shell of the tenant's uid.
    running = f"ps -o rss=,cgroup:200=,args= -u {200_000 + page.id} | grep -v '^ *0 \\|kill -KILL'"
    loop = (
        f"while sleep 0.5; do echo pods $({running} | grep -o '/pod[0-9a-f-]\\+/' | sort -u); done"
    )
    pid = cluster.on_node(f"({loop}) &>/tmp/copies & echo $!")

    def history():
        lines = cluster.on_node("uniq /tmp/copies").splitlines()
        sets = ({word[4:-1] for word in line.split()[1:]} for line in lines)
        return [pods for pods, _ in groupby(filter(None, sets))]

    try:
        yield history
    finally:
        cluster.on_node(f"kill {pid}")


@contextmanager
def cut_off(cluster, pod, *, from_nfs):
    rule, link = f"FORWARD -s {pod.address} -j DROP", os.path.basename(pod.volume)
    cluster.on_node(f"iptables -A {rule}; ip link set {link} {'down' if from_nfs else 'up'}")
    try:
        yield
    finally:
        cluster.on_node(f"iptables -D {rule}; ip link set {link} up")


def test_two_pods_on_nfs_never_both_run_one_tenant(cluster, platform, user):
    cluster.on_node("mount-nfs-twice &>/tmp/nfs.log || { cat /tmp/nfs.log; exit 1; }")
    assert len(set(cluster.on_node("stat -c %d /mnt/nfs1 /mnt/nfs2").split())) == 2
    pool = cluster.lite_pool("/mnt/nfs1", "/mnt/nfs2")
    pods, page = pool.pods(), user.create_instance(None)
    try:
        with watching_copies(cluster, page) as history:
            page.wait(page.opens, "the dashboard")
            first, second = sorted(pods, key=lambda pod: pod.uid not in history()[0])
            # The first learns of the new copy from the lease. The second can learn nothing.
            for old, new, from_nfs in ((first, second, False), (second, first, True)):
                with cut_off(cluster, old, from_nfs=from_nfs):
                    wait_for(lambda new=new: new.uid in history()[-1], "a copy", PATIENCE, 3)
                    page.wait(page.opens, "the dashboard, in the other pod")
            assert page.run("health-check")["status"] == "succeeded"
            assert history() == [{first.uid}, {second.uid}, {first.uid}]
    finally:
        print(pool.output())
