"""The metrics, the alert rules and the dashboard's queries, on a real Prometheus."""

import json
import re
import subprocess

from mock_server.launch import AgentProcess
from tests.support import ROOT, free_ports, llm_env, wait_for
from tests.support.fleet import FLEET, fleet_env
from tests.support.prometheus import Prometheus, check_metrics


def test_the_rules_pass_their_tests_and_each_has_a_remedy():
    subprocess.run(["promtool", "test", "rules", ROOT / "ops/alerts_test.yml"], check=True)
    names = re.findall(r"alert: (\w+)", (ROOT / "ops/alerts.yml").read_text())
    for file in ("docs/operations.md", "ops/alerts_test.yml"):
        assert [name for name in names if name not in (ROOT / file).read_text()] == []


def test_a_fault_fires_its_alert_and_every_panel_has_data(pod, tmp_path):
    of_pod, of_fleet = (f"127.0.0.1:{port}" for port in free_ports(2))
    pod.start(RUNTIME_AGENT_METRICS_ADDR=of_pod)
    pod.give(2, {"refuse": ""})
    for number in (1, 2):
        pod.schedule(number, instance_agent=True)
    pod.create(3, environment=llm_env("http://127.0.0.1:9"), disk_quota_mb=100)
    command = [*FLEET, "serve", "--listen", of_fleet, "--interval", "1"]
    with (
        AgentProcess(command, fleet_env(pod.mock.url), tmp_path / "log"),
        Prometheus(tmp_path / "prometheus", [of_pod, of_fleet]) as prometheus,
    ):

        def of_instances():
            return {alert for alert in prometheus.alerts() if alert[1]}

        # The mock's first instance has no agent.
        wait_for(lambda: of_instances() == {("InstanceDown", 2), ("AgentSilent", 123)}, timeout=60)
        for address in (of_pod, of_fleet):
            check_metrics(address)
        for panel in json.loads((ROOT / "ops/grafana-dashboard.json").read_text())["panels"]:
            wait_for(lambda p=panel: prometheus.query(p["targets"][0]["expr"]), panel["title"])
