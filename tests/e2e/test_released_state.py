"""A home that the first release wrote, as instance 123 at http://127.0.0.1:9001, opens whole."""

import json
import re
import shutil
from datetime import datetime

import yaml

from tests.support import DATA, llm_env, wait_for

BOOTSTRAP = DATA / "state-format-1/hermes-agent/bootstrap"
ENV = {
    **llm_env("http://127.0.0.1:9001/llm"),
    # The payloads that the instance was made with.
    **{
        f"CLAWMANAGER_HERMES_{kind.upper()}_JSON": json.dumps(
            json.loads((BOOTSTRAP / f"{kind}.json").read_text())["data"]
        )
        for kind in ("channels", "skills", "scheduled_tasks")
    },
    "HERMES_USAGE_PLUGIN": "false",
}


def lay_out(world):
    """As it was where it was written: only the place, the address and the inodes are new."""
    shutil.copytree(DATA / "state-format-1", world.home, dirs_exist_ok=True)
    for path in world.state.rglob("*.json"):
        text = path.read_text().replace("/config/.hermes", str(world.home))
        text = text.replace(
            '"base_url": "http://127.0.0.1:9001"', f'"base_url": "{world.mock.url}"'
        )
        path.write_text(re.sub(r'"inode": \d+', f'"inode": {path.stat().st_ino}', text))


def test_format_1(world):
    lay_out(world)
    assert json.loads(world.cli("status", "--json").stdout)["agent_id"] == "hermes-123-main"
    # The journal holds these two: one with a result, and one not yet run.
    for command_type in ("quarantine_skill", "uninstall_skill"):
        world.mock.operate("enqueue", command_type=command_type)
    world.mock.fault("status", route="next", status=503)
    agent = world.start(ENV)
    finished, resumed = (world.mock.wait_for_result(number) for number in (1, 2))
    assert (finished["result"]["status"], resumed["result"]["status"]) == ("quarantined", "removed")
    # The stored session would leave the server showing the release's version.
    assert world.mock.requests()[0]["operation"] == "register"
    wait_for(lambda: world.runtime().get("current_config_revision_id") == 1)
    # The user's edit stayed. That release left a task with no `delivery` undelivered.
    changes = re.findall("config:.*|damaged|newer", agent.output())
    assert [change for change in changes if not re.search("models|context_length", change)] == [
        "config: schedule the task daily"
    ]
    config = yaml.safe_load((world.home / "config.yaml").read_text())
    assert "context_length" not in config["model"]  # It has moved to each model.
    assert config["providers"]["clawmanager"]["models"]["auto"] == {"context_length": 128000}
    (job,) = json.loads((world.home / "cron/jobs.json").read_text())["jobs"]
    (stored,) = json.loads((DATA / "state-format-1/cron/jobs.json").read_text())["jobs"]
    assert job.items() >= {**stored, "deliver": "origin", "schedule": job["schedule"]}.items()
    assert datetime.fromisoformat(job["next_run_at"]).astimezone().hour == 9
    assert world.cli("gateway", env={"CLAWMANAGER_AGENT_INSTANCE_ID": "123"}).returncode == 78
    assert world.cli("skills", "restore", "risky").returncode == 0
    skills = json.loads(world.cli("skills", "list", "--json").stdout)["skills"]
    assert {skill["name"]: (skill["source"], skill["edited"]) for skill in skills} == {
        "bot": ("config", False),
        "weather": ("library", True),
        "risky": ("library", False),
        "built": ("builtin", False),
    }
    assert json.loads((world.state / "sources.json").read_text())["data"]["skills"].keys() == {
        "built"
    }
