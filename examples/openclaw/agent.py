"""A ClawManager instance agent for OpenClaw, built on public names only."""

import json
import os
import secrets
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import httpx

from clawmanager_client import cli
from clawmanager_client.agent import (
    Applied,
    Bootstrap,
    Deadline,
    Llm,
    Runtime,
    SkillLayout,
    Status,
    runtime_environment,
)
from clawmanager_client.toolkit import Finding, JsonFile, ManagedKeys, ManagedValue, Process

PORT = os.environ.get("OPENCLAW_GATEWAY_PORT", "18789")
# OpenClaw refuses to start with a channel that no plugin declares. List your image's here.
CHANNELS = os.environ.get("OPENCLAW_CHANNELS", "telegram").split(",")
Key = tuple[str, ...]


class OpenClaw(Runtime):
    name = "openclaw"
    autostart = True  # No supervisor starts it.

    def __init__(self) -> None:
        self.channels: dict[str, dict[str, str]] = {}
        self.llm_key = ""

    @cached_property
    def gateway(self) -> Process:
        return Process(self.state_dir / "gateway.json")

    @cached_property
    def version(self) -> str | None:
        """From its package, since `openclaw --version` takes seconds."""
        with suppress(OSError, ValueError, KeyError):
            script = Path(shutil.which("openclaw") or "openclaw").resolve()
            return str(json.loads(script.with_name("package.json").read_bytes())["version"])
        return None

    def status(self) -> Status:
        return self.gateway.status(is_ready, self.version)

    def status_depends_on(self) -> Sequence[int | Path]:
        return self.gateway.depends_on()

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
        self.llm_key = bootstrap.llm.api_key if bootstrap.llm else ""
        applied = self.merge(bootstrap, dry_run=False)
        self.channels = {key: {"status": "unsupported"} for key in bootstrap.channels}
        for key in bootstrap.channels.keys() & set(CHANNELS):
            is_off = bootstrap.channels[key].enabled is False
            self.channels[key] = {"status": "disabled" if is_off else "configured"}
        return applied

    def preview_apply(self, bootstrap: Bootstrap) -> Applied:
        return self.merge(bootstrap, dry_run=True)

    def merge(self, bootstrap: Bootstrap, *, dry_run: bool) -> Applied:
        """Set our own keys in `openclaw.json`. The user's stay, even inside one of our channels."""
        config = JsonFile(self.home / ".openclaw/openclaw.json")
        if isinstance(model := config.get(("agents", "defaults", "model")), str):
            config.put(("agents", "defaults", "model"), {"primary": model})  # The same to OpenClaw.
        wanted = dict(model_keys(bootstrap.llm)) if bootstrap.llm else {}
        if config.get(("gateway", "mode")) in (None, "local"):
            wanted["gateway", "mode"] = ManagedValue("local", essential=True)
        for key, channel in bootstrap.channels.items():
            fields = channel.model_dump(mode="json", exclude_unset=True) if key in CHANNELS else {}
            for name, value in fields.items():
                wanted["channels", key, name] = ManagedValue(value, ("channels", key))
        keys = ManagedKeys(self.state_dir, bootstrap, dry_run=dry_run)
        changed = keys.apply(config, wanted, private=True)
        restart_needed = bool(changed) or bootstrap.after_import
        return Applied(keys.changes, restart_needed, warnings=keys.overridden)


def model_keys(llm: Llm) -> Iterator[tuple[Key, ManagedValue]]:
    provider = {
        "baseUrl": llm.base_url,
        "apiKey": "${OPENCLAW_LLM_KEY}",
        "api": "openai-completions",
        "models": [{"id": model, "name": model} for model in llm.models],
    }
    for name, value in provider.items():
        yield (
            ("models", "providers", "auto", name),
            ManagedValue(value, ("llm", None), essential=True),
        )
    default = ManagedValue(f"auto/{llm.models[0]}", ("llm", None), essential=True)
    yield ("agents", "defaults", "model", "primary"), default


def check_installation(context: cli.Context) -> Iterator[Finding]:
    if path := shutil.which("openclaw"):
        yield Finding("openclaw", "ok", path)
    else:
        yield Finding("openclaw", "error", "it is not on PATH", "Run: npm install -g openclaw")


def is_ready() -> bool:
    with suppress(httpx.HTTPError):
        return httpx.get(f"http://127.0.0.1:{PORT}/readyz", timeout=1, trust_env=False).is_success
    return False


if __name__ == "__main__":
    cli.main(OpenClaw(), checks=check_installation)
