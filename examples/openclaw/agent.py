"""A ClawManager instance agent for OpenClaw, built on public names only."""

import json
import os
import secrets
import shutil
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import httpx

from clawmanager_client import ClawManagerError
from clawmanager_client.agent import (
    Agent,
    Applied,
    Bootstrap,
    Deadline,
    Process,
    Runtime,
    SkillLayout,
    Status,
    runtime_environment,
)

PORT = os.environ.get("OPENCLAW_GATEWAY_PORT", "18789")
# OpenClaw refuses to start with a channel that no plugin declares. List your image's here.
CHANNELS = os.environ.get("OPENCLAW_CHANNELS", "telegram").split(",")
Json = dict[str, Any]


class OpenClaw(Runtime):
    name = "openclaw"
    autostart = True  # No supervisor starts it.

    def __init__(self) -> None:
        self.channels: Json = {}
        self.llm_key = ""

    @cached_property
    def gateway(self) -> Process:
        return Process(self.state_dir / "gateway.json")

    @cached_property
    def version(self) -> str | None:
        """From its package, since `openclaw --version` takes seconds."""
        with suppress(OSError, ValueError, KeyError):
            script = Path(shutil.which("openclaw") or "openclaw").resolve()
            return str(read(script.with_name("package.json"))["version"])
        return None

    def status(self) -> Status:
        return self.gateway.status(is_ready, self.version)

    def skill_layout(self) -> SkillLayout:
        return SkillLayout([self.home / ".openclaw/workspace/skills"])

    def health(self) -> Mapping[str, Any]:
        return {"channels": self.channels}

    def summary(self) -> Mapping[str, Any]:
        return {"channel_count": list(self.channels.values()).count({"status": "configured"})}

    def start(self, deadline: Deadline) -> None:
        env = {"OPENCLAW_GATEWAY_TOKEN": secrets.token_hex(24), **runtime_environment()}
        env.update(HOME=str(self.home), OPENCLAW_LLM_KEY=self.llm_key)
        command = ["openclaw", "gateway", "run", "--auth", "token", "--port", PORT]
        self.gateway.start(command, env=env, cwd=self.home)

    def stop(self, deadline: Deadline) -> None:
        self.gateway.stop(deadline)

    def apply(self, bootstrap: Bootstrap, deadline: Deadline) -> Applied:
        """Set our own keys in `openclaw.json`, and leave the user's as they are."""
        path, memory = self.home / ".openclaw/openclaw.json", self.state_dir / "channels.json"
        try:
            config, ours = read(path), {} if bootstrap.after_import else read(memory)
            before = json.dumps(config)
            config.setdefault("gateway", {}).setdefault("mode", "local")
            self.set_models(config, bootstrap)
            written = self.set_channels(config, bootstrap, ours.get("channels", []))
        except (ValueError, AttributeError, TypeError):
            raise ClawManagerError(f"{path} is not plain JSON, so it was left as it is") from None
        changed = json.dumps(config) != before
        if changed:
            write(path, config)
        write(memory, {"format": 1, "channels": written})
        return Applied(["update openclaw.json"] * changed, restart_needed=changed)

    def set_models(self, config: Json, bootstrap: Bootstrap) -> None:
        if llm := bootstrap.llm:
            self.llm_key = llm.api_key
            config.setdefault("models", {}).setdefault("providers", {})["auto"] = {
                "baseUrl": llm.base_url,
                "apiKey": "${OPENCLAW_LLM_KEY}",
                "api": "openai-completions",
                "models": [{"id": model, "name": model} for model in llm.models],
            }
            defaults = config.setdefault("agents", {}).setdefault("defaults", {})
            defaults.setdefault("model", {"primary": f"auto/{llm.models[0]}"})

    def set_channels(self, config: Json, bootstrap: Bootstrap, earlier: list[str]) -> list[str]:
        """Returns the channels that are ours now."""
        channels = config.setdefault("channels", {})
        kept = [key for key in earlier if bootstrap.is_unreadable("channels", key)]
        wanted = {key: value for key, value in bootstrap.channels.items() if key in CHANNELS}
        for key in set(earlier) - {*kept, *wanted}:
            channels.pop(key, None)
        self.channels = {key: {"status": "unsupported"} for key in bootstrap.channels}
        for key, channel in wanted.items():
            channels[key] = channel.model_dump(mode="json", exclude_unset=True)
            self.channels[key] = {
                "status": "disabled" if channel.enabled is False else "configured"
            }
        return sorted({*kept, *wanted})


def is_ready() -> bool:
    with suppress(httpx.HTTPError):
        return httpx.get(f"http://127.0.0.1:{PORT}/readyz", timeout=1, trust_env=False).is_success
    return False


def read(path: Path) -> Json:
    return dict(json.loads(path.read_bytes())) if path.exists() else {}


def write(path: Path, value: Json) -> None:
    """Whole or not at all, and for the owner's eyes only."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as file:
        json.dump(value, file, indent=2)
    os.replace(file.name, path)


if __name__ == "__main__":
    Agent(OpenClaw()).run()
