"""Merges what ClawManager injected into `openclaw.json`. The user's keys and comments stay."""

import hashlib
import json
import secrets
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from clawmanager_client import ClawManagerError
from clawmanager_client.agent import Applied, Bootstrap, Llm, Runtime
from clawmanager_client.toolkit import (
    JsonFile,
    ManagedKeys,
    ManagedValue,
    PodGateway,
    StateFile,
    Variables,
)

KEY_VARIABLE = "OPENCLAW_LLM_KEY"  # The file names the variable, so that an export holds no key.
Settings = Iterator[tuple[str | tuple[str, ...], ManagedValue]]


class Config:
    def __init__(
        self, runtime: Runtime, bootstrap: Bootstrap, env: Mapping[str, str], *, dry_run: bool
    ) -> None:
        self.file = JsonFile(runtime.home / "openclaw.json", json5=True)
        self.channels: dict[str, dict[str, str]] = {}
        self._keys = ManagedKeys(runtime.state_dir, bootstrap, dry_run=dry_run)
        self._checked = StateFile(runtime.state_dir / "checked-channels.json", durable=False)
        self._bootstrap = bootstrap
        self._env = env
        self._in_lite = PodGateway.from_env(Variables()) is not None

    def secret(self) -> str:
        """What a client on this machine logs in with."""
        auth = self.file.get(("gateway", "auth")) or {}
        given = Variables(self._env).text("OPENCLAW_GATEWAY_TOKEN", default="")
        return str(auth.get("token") or auth.get("password") or given)

    def merge(self) -> Applied:
        file, bootstrap = self.file, self._bootstrap
        if isinstance(model := file.get(("agents", "defaults", "model")), str):
            file.put(("agents", "defaults", "model"), {"primary": model})  # The same to OpenClaw.
        # It is stored, so that the user's own `openclaw` commands can log in too.
        login = ("gateway", "auth", "password" if self._in_lite else "token")
        if not (file.get(login) if self._in_lite else self.secret()):
            file.put(login, secrets.token_hex(24))
        settings = [*self._gateway(), *self._model(bootstrap.llm), *self._channels()]
        wanted = {tuple(k.split(".")) if isinstance(k, str) else k: v for k, v in settings}
        changed = self._keys.apply(file, wanted, private=True)
        # In Lite only the pod restarts a gateway, which rereads the file by itself.
        restart_needed = (bool(changed) or bootstrap.after_import) and not self._in_lite
        return Applied(self._keys.changes, restart_needed, warnings=self._keys.overridden)

    def _gateway(self) -> Settings:
        yield "gateway.bind", ManagedValue("loopback", public=True, is_guess=not self._in_lite)
        yield "update.checkOnStart", ManagedValue(False, public=True, is_guess=True)
        needed: dict[str, Any] = {
            "gateway.mode": "local",
            "plugins.entries.admin-http-rpc.enabled": True,  # Tasks are added through it.
        }
        if Variables().flag("CLAWMANAGER_TEAM_ENABLED"):
            needed["mcp.servers.team"] = {
                "command": sys.executable,
                "args": ["-m", "clawmanager_client.team"],
                "env": {"CLAWMANAGER_TEAM_TURN": "${CLAWMANAGER_TEAM_TURN}"},
            }
        if self._in_lite:
            # Every tenant of the pod can reach this port, but only ClawManager's proxy has the key.
            proxy = {"userHeader": "authorization", "allowUsers": [f"Bearer ${{{KEY_VARIABLE}}}"]}
            env = Variables()
            prefix = f"/api/v1/instances/{self._bootstrap.instance_id}/proxy"
            origin = env.text(
                "CLAWMANAGER_CONTROL_UI_ORIGIN", "CLAWMANAGER_BACKEND_URL", default=""
            )
            needed |= {
                "gateway.auth.mode": "trusted-proxy",
                "gateway.auth.token": None,
                "gateway.auth.trustedProxy": {**proxy, "allowLoopback": True},
                "gateway.trustedProxies": ["127.0.0.1", "::1"],
                "gateway.controlUi.basePath": prefix,
                "gateway.controlUi.allowedOrigins": [origin.rstrip("/")],
                "gateway.controlUi.dangerouslyDisableDeviceAuth": True,
            }
        for key, value in needed.items():
            yield key, ManagedValue(value, essential=True, public=True)

    def _model(self, llm: Llm | None) -> Settings:
        if llm is None:
            return
        models = [{"id": model, "name": model} for model in llm.models]
        values: dict[str | tuple[str, ...], Any] = {
            "models.providers.auto.baseUrl": llm.base_url,
            "models.providers.auto.apiKey": f"${{{KEY_VARIABLE}}}",
            "models.providers.auto.api": "openai-completions",
            "models.providers.auto.models": models,
            "agents.defaults.model.primary": f"auto/{llm.models[0]}",
        }
        if self.file.get(("agents", "defaults", "models")):  # It lists what `/model` may choose.
            values |= {("agents", "defaults", "models", f"auto/{m}"): {} for m in llm.models}
        for key, value in values.items():
            yield key, ManagedValue(value, ("llm", None), essential=True)

    def _channels(self) -> Settings:
        """One channel that OpenClaw finds invalid would keep it from starting at all."""
        given = {
            key: channel.model_dump(mode="json", exclude_unset=True)
            for key, channel in self._bootstrap.channels.items()
        }
        refused = self._refused(given) if given else {}
        for key, fields in given.items():
            if key in refused:
                self.channels[key] = {
                    "status": "error",
                    "reason": f"OpenClaw refuses {refused[key]}",
                }
                continue
            is_off = fields.get("enabled") is False
            self.channels[key] = {"status": "disabled" if is_off else "configured"}
            for name, value in fields.items():
                yield ("channels", key, name), ManagedValue(value, ("channels", key))

    def _refused(self, channels: Mapping[str, Any]) -> dict[str, str]:
        """Asking takes seconds, so an acceptance is remembered."""
        text = json.dumps({"channels": channels, "plugins": self.file.get("plugins") or {}})
        digest = hashlib.sha256(text.encode()).hexdigest()
        if self._checked.load(str) == digest:
            return {}
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "openclaw.json")).write_text(text)
            command = ["openclaw", "config", "validate", "--json"]
            env = {**self._env, "OPENCLAW_CONFIG_PATH": str(path)}
            try:
                answer = subprocess.run(command, env=env, capture_output=True, timeout=100).stdout
                issues = json.loads(answer).get("issues", [])
            except (OSError, ValueError, subprocess.SubprocessError):
                raise ClawManagerError("`openclaw config validate` gives no answer") from None
        refused = {
            key: f"{issue['path']}: {issue['message']}"
            for issue in issues
            for key in channels
            if f"{issue['path']}.".startswith(f"channels.{key}.")
        }
        if not refused:
            self._checked.save_eventually(digest)
        return refused
