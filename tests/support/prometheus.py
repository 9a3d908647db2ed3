"""A real Prometheus on loopback, with our alert rules. They fire with no wait."""

import json
import re
import subprocess
from contextlib import suppress

import httpx

from mock_server.launch import AgentProcess, clean_environment
from tests.support import ROOT, free_ports, write_tree


class Prometheus(AgentProcess):
    def __init__(self, folder, targets):
        address = f"127.0.0.1:{free_ports(1)[0]}"
        self._url = f"http://{address}/api/v1/query"
        settings = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": ["alerts.yml"],
            "scrape_configs": [{"job_name": "ours", "static_configs": [{"targets": targets}]}],
        }
        rules = re.sub(r"for: \w+", "for: 0s", (ROOT / "ops/alerts.yml").read_text())
        write_tree(folder, {"prometheus.yml": json.dumps(settings), "alerts.yml": rules})
        options = [f"--config.file={folder}/prometheus.yml", f"--storage.tsdb.path={folder}/data"]
        command = ["prometheus", *options, f"--web.listen-address={address}"]
        super().__init__(command, clean_environment(), folder / "log")

    def query(self, expression):
        with suppress(httpx.ConnectError):
            reply = httpx.get(self._url, params={"query": expression}, trust_env=False)
            if reply.status_code != 503:  # It is starting.
                return [
                    item["metric"] for item in reply.raise_for_status().json()["data"]["result"]
                ]
        return []

    def alerts(self):
        """Each is its name, and its instance's id if it has one."""
        firing = self.query('ALERTS{alertstate="firing"}')
        return {
            (a["alertname"].removeprefix("ClawManager"), int(a.get("instance_id", 0)))
            for a in firing
        }


def check_metrics(address):
    text = httpx.get(f"http://{address}/metrics", trust_env=False).content
    subprocess.run(["promtool", "check", "metrics"], input=text, check=True)
