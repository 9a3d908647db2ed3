"""Six faults among healthy instances, as the fleet command and Prometheus see them."""

import json
import os
import shutil
import signal
from datetime import UTC, datetime, timedelta

import pytest

from mock_server.launch import AgentProcess
from tests.live.cluster import LOGIN
from tests.live.team import LiveTeam
from tests.support import wait_for
from tests.support.fleet import FLEET, fleet, fleet_env
from tests.support.pod import is_gone
from tests.support.prometheus import Prometheus, check_metrics
from tests.support.team import play
from tests.support.web import BotApi

pytestmark = pytest.mark.skipif(
    not (os.environ.get("LIVE_SERVER_BINARY") and shutil.which("prometheus")) or os.geteuid(),
    reason="it needs LIVE_SERVER_BINARY, prometheus, and root",
)


def test_one_command_names_all_six_and_no_healthy_one(
    cluster, user, lite_pod, create, tmp_path, monkeypatch
):
    def with_bot(token):
        stand_in = {"platforms": {"telegram": {"extra": {"base_url": f"{bot.url}/bot"}}}}
        env = {"HERMES_GATEWAY_CONFIG": json.dumps(stand_in), **BotApi.ON_LOOPBACK}
        config = {"botToken": token, "dmPolicy": "allowlist", "allowFrom": ["42"]}
        channel = user.add_channel("telegram", config)
        page = user.create_instance(
            None, resources=[channel], environment_overrides={**env, "TELEGRAM_PROXY": bot.url}
        )
        page.wait(page.opens, "the dashboard")
        return page

    def listed():
        done = fleet(cluster.url, "--json", **login)
        return {row["id"]: row for row in json.loads(done.stdout)}

    def all_are_named():
        rows = listed()
        print({number: (row["status"], row["problems"]) for number, row in rows.items()})
        firsts = {number: str(row["problems"][:1]) for number, row in rows.items()}
        are_named = all(cause in firsts[number] for number, (cause, _) in planted.items())
        return are_named and all(rows[page.id]["status"] == "ok" for page in healthy)

    monkeypatch.setattr(cluster.model, "script", play)
    login = {"CLAWMANAGER_USERNAME": LOGIN[0], "CLAWMANAGER_PASSWORD": LOGIN[1]}
    soon = {"kind": "at", "at": (datetime.now(UTC) + timedelta(seconds=45)).isoformat()}
    task = {
        "name": "brief",
        "enabled": True,
        "schedule": soon,
        "sessionTarget": "isolated",
        "wakeMode": "now",
        "payload": {"kind": "agentTurn", "message": "CASE broken"},
        "delivery": {"mode": "none"},
    }
    with BotApi() as bot:
        brief = user.add_resource("scheduled_task", "brief", "task/openclaw-cron@v1", task)
        failing = user.create_instance(None, resources=[brief])
        plain, typo, crashing, stopped = pages = [user.create_instance(None) for _ in range(4)]
        for page in pages:
            page.wait(lambda page=page: page.opens() and page.runtime().get("health"), "it to run")
        (agent,) = (p for p in lite_pod.processes_of(stopped) if "_fork_server" in str(p.cmdline()))
        agent.send_signal(signal.SIGSTOP)
        with (lite_pod.home(typo) / "config.yaml").open("a") as config:
            config.write("model: [\n")
        refused, healthy = with_bot("654321:" + "x" * 35), [plain, create()]
        (team := LiveTeam(user)).assign("notes", "hang")
        members = user.call("GET", f"/teams/{team.id}")["members"]
        (worker,) = (m["instance_id"] for m in members if m["member_key"] == "writer")
        for _ in range(4):
            crashing.wait(crashing.opens, "the dashboard")
            (dashboard := lite_pod.dashboards_of(crashing)[0]).kill()
            wait_for(lambda pid=dashboard.pid: is_gone(pid))
        planted = {
            refused.id: ("was rejected by the server", "ChannelDown"),
            failing.id: ("its last run failed", "TaskFailing"),
            typo.id: ("it is not YAML (line", "ConfigBroken"),
            crashing.id: ("times in the last 10 minutes", "InstanceDown"),
            stopped.id: ("no heartbeat since", "AgentSilent"),
            worker: ("team_turn_", "TeamTurnStuck"),
        }
        serve = [*FLEET, "serve", "--interval", "5"]
        with (
            AgentProcess(serve, fleet_env(cluster.url, **login), tmp_path / "log"),
            Prometheus(tmp_path / "prometheus", ["127.0.0.1:9464", "127.0.0.1:9465"]) as prometheus,
        ):
            wait_for(all_are_named, "all six to be named", 150, interval=10)
            print(fleet(cluster.url, **login).stdout)
            print(fleet(cluster.url, "show", refused.id, **login).stdout)
            expected = {(alert, number) for number, (_, alert) in planted.items()}
            wait_for(lambda: prometheus.alerts() >= expected, "the alerts", 60, interval=2)
            assert {page.id for page in healthy}.isdisjoint(n for _, n in prometheus.alerts())
            assert len(prometheus.query("up == 1")) == 2
            for address in ("127.0.0.1:9464", "127.0.0.1:9465"):
                check_metrics(address)
        agent.send_signal(signal.SIGCONT)
    assert fleet(cluster.url, **{**login, "CLAWMANAGER_PASSWORD": "wrong"}).returncode == 2
