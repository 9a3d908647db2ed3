"""All of schemathesis's checks and phases, against the mock, the pod agent and the Skills API."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from clawmanager_client import Client, Settings
from mock_server import contract
from tests.support import skill_zip, write_tree
from tests.support.skills_api import ADMINISTRATOR_KEY, SkillsApi

pytestmark = [pytest.mark.timeout(280), pytest.mark.clawmanager(check_contract=False)]

HOOKS = Path(__file__).with_name("oddities.py")


def load(name):
    def as_the_server_checks_it(node):
        """An exemption too: what it stores as given is any object to it."""
        return {"type": "object", "nullable": True} if node.get("x-stored-as-given") else node

    spec = yaml.safe_load((contract.FOLDER / f"{name}.yaml").read_text())
    return json.loads(json.dumps(spec), object_hook=as_the_server_checks_it)


def fuzz(spec, url, folder, tokens, facts):
    """Returns the operations that answered 2xx."""
    auth = "".join(f"[auth.openapi.{scheme}]\n{line}\n" for scheme, line in tokens.items())
    files = {
        "spec.json": json.dumps(spec),
        "facts.json": json.dumps(facts),
        "schemathesis.toml": f'hooks = "{HOOKS}"\n{auth}',
    }
    command = [Path(sys.executable).with_name("schemathesis"), "run", "spec.json", "--url", url]
    command += ["--checks=all", "--seed=1", "--max-examples=25", "--generation-database=none"]
    command += ["--suppress-health-check=all", "--no-color", "--no-shrink"]
    done = subprocess.run(command, cwd=write_tree(folder, files), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-12_000:] + done.stderr[-3000:]
    assert "Stateful (not applicable)" not in done.stdout
    return set((folder / "answered").read_text().split())


def test_the_agent_routes(clawmanager, clawmanager_env, tmp_path):
    # Registering ends a session, so that route gets an instance of its own.
    other = clawmanager.operate("create_instance", instance_id=124)
    with Client(Settings.from_env(clawmanager_env), agent_id="fuzzed") as client:
        session = client.register().session_token.get_secret_value()
    payload = clawmanager.add_skill(skill_zip("wx"))
    clawmanager.operate("publish_revision", content={"mode": "manual"})
    for _ in range(200):
        clawmanager.enqueue("install_skill", {**payload, "revision_id": 1})
    tokens = {
        "bootstrapToken": f'bearer = "{other["bootstrap_token"]}"',
        "sessionToken": f'bearer = "{session}"',
    }
    facts = {"agent_id": "fuzzed", "instance_id": 124}
    answered = fuzz(load("agent"), clawmanager.url, tmp_path, tokens, facts)
    assert answered == set(contract.operations("agent"))
    assert not [breach for breach in clawmanager.breaches if ": reply: " in breach]


def test_the_pod_report_routes(clawmanager, tmp_path):
    tokens = {"reportToken": f'api_key = "{clawmanager.pod_env()["RUNTIME_AGENT_REPORT_TOKEN"]}"'}
    answered = fuzz(
        load("pod-reports"), clawmanager.url, tmp_path, tokens, {"runtime_type": "hermes"}
    )
    assert answered == set(contract.operations("pod-reports"))


def test_the_pod_agent(pod, tmp_path):
    pod.start()
    facts = pod.request(123, gateway_port=pod.ports[0])
    del facts["environment"], facts["generation"]
    spec = load("pod-control")
    spec["paths"]["/v1/gateways"]["post"]["requestBody"]["content"]["application/json"][
        "example"
    ].update(facts)
    tokens = {"controlToken": f'api_key = "{pod.token}"'}
    # No generated request names a running gateway and this agent's epoch.
    reachable = contract.operations("pod-control").keys() - {"confirmStop"}
    assert fuzz(spec, pod.url, tmp_path, tokens, facts) == reachable
    assert "Traceback" not in pod.process.output()


def test_the_skills_api(tmp_path):
    with SkillsApi(tmp_path, "--try", tmp_path / "bucket") as api:
        tokens = {
            "tenantKey": f'bearer = "{api.create("fuzzed")}"',
            "administratorKey": f'bearer = "{ADMINISTRATOR_KEY}"',
        }
        answered = fuzz(load("skills"), api.url, tmp_path / "fuzz", tokens, {})
        assert answered == set(contract.operations("skills"))
        assert "Traceback" not in api.process.output()
