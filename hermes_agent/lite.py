"""Hermes Lite: each gateway of a pod is a `hermes dashboard` behind its login."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from clawmanager_client._environ import EnvReader
from clawmanager_client.agent import SkillLayout
from clawmanager_client.pod import Launcher
from hermes_agent import skills

_LOGIN = "HERMES_DASHBOARD_BASIC_AUTH_"


class HermesLite(Launcher):
    name = "hermes"

    def command(self) -> Sequence[str]:
        return [sys.executable, "-P", "-m", "hermes_agent", "tenant"]

    def environment(self, persistent_dir: Path) -> Mapping[str, str]:
        return {
            "HERMES_HOME": str(persistent_dir),
            "HERMES_ACCEPT_HOOKS": "1",
            "HERMES_SKILL_DIRS": "",
        }

    def skill_layout(self, persistent_dir: Path) -> SkillLayout:
        return replace(skills.layout(persistent_dir), roots=[persistent_dir / "skills"])


def dashboard_login(env: EnvReader) -> dict[str, str]:
    """ClawManager's proxy logs in with the instance token, unless the request has a password."""
    login = {f"{_LOGIN}USERNAME": env.text(f"{_LOGIN}USERNAME", default="clawmanager")}
    if not env.text(f"{_LOGIN}PASSWORD_HASH", default=""):
        login[f"{_LOGIN}PASSWORD"] = env.text(
            f"{_LOGIN}PASSWORD",
            "CLAWMANAGER_DASHBOARD_BASIC_AUTH_PASSWORD",
            "CLAWMANAGER_INSTANCE_ACCESS_TOKEN",
            "CLAWMANAGER_INSTANCE_TOKEN",
            "CLAWMANAGER_LLM_API_KEY",
            "OPENAI_API_KEY",
        )
    return login
