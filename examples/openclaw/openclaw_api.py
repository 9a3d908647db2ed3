"""Calls to the running gateway: its probes, and the jobs for ClawManager's scheduled tasks."""

import hashlib
import json
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import httpx

from clawmanager_client import ClawManagerError, RejectedError
from clawmanager_client.agent import Bootstrap
from clawmanager_client.toolkit import StateFile

_PREFIX = "clawmanager:"
_SYNC_SECONDS = 30


class Api:
    def __init__(self, port: int) -> None:
        self.port = port
        self.secret = ""
        self._http = httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=2, trust_env=False)

    def is_alive(self) -> bool:
        """Not `/readyz`, which also fails while any channel does."""
        with suppress(httpx.HTTPError):
            return self._http.get("/healthz").is_success
        return False

    def channel_health(self, key: str) -> dict[str, str]:
        """`/readyz` will not do: it passes while a failed channel waits for its next try."""
        try:
            accounts = self.call("channels.status", timeout=3)["channelAccounts"].get(key, [])
        except ClawManagerError as error:
            return {"status": "configured", "reason": str(error)}
        if failure := next(filter(None, (a.get("lastError") for a in accounts)), None):
            return {"status": "error", "reason": failure}
        is_connected = any(account.get("connected") for account in accounts)
        return {"status": "connected" if is_connected else "configured"}

    def call(self, method: str, *, timeout: float = 30, **params: Any) -> Any:
        """Through the bundled plugin `admin-http-rpc`. The command line would put these in argv."""
        headers = {"Authorization": f"Bearer {self.secret}"}
        try:
            body = {"method": method, "params": params}
            reply = self._http.post(
                "/api/v1/admin/rpc", json=body, headers=headers, timeout=timeout
            )
            answer = reply.json()
        except (httpx.HTTPError, ValueError):
            raise ClawManagerError("the gateway does not answer") from None
        if not answer.get("ok"):
            raise RejectedError(f"OpenClaw refuses it: {answer.get('error', {}).get('message')}")
        return answer["payload"]


class Tasks:
    """A task's config is OpenClaw's own format for a job. Jobs are kept in its database."""

    def __init__(self, api: Api, state_dir: Path) -> None:
        self.health: dict[str, dict[str, str]] = {}
        self._api = api
        self._state_dir = state_dir
        self._bootstrap: Bootstrap | None = None
        self._due = 0.0

    def want(self, bootstrap: Bootstrap) -> None:
        # A job that has run once, or that the user has deleted, must not be added again.
        self._file = StateFile(self._state_dir / "tasks.json", {"instance": bootstrap.instance_id})
        self._added: dict[str, str] = self._file.load(dict) or {}
        self.health = {task.key: {"status": "pending"} for task in bootstrap.scheduled_tasks}
        self._bootstrap, self._due = bootstrap, 0

    def sync(self) -> None:
        if (bootstrap := self._bootstrap) is None or time.monotonic() < self._due:
            return
        try:
            if self._api.is_alive():
                self._sync(bootstrap)
                self._due = time.monotonic() + _SYNC_SECONDS
        except ClawManagerError as error:
            self.health = {key: {"status": "error", "reason": str(error)} for key in self.health}

    def _sync(self, bootstrap: Bootstrap) -> None:
        wanted: dict[str, Any] = {
            task.key: task.content.config for task in bootstrap.scheduled_tasks
        }
        digests = {k: hashlib.sha256(json.dumps(v).encode()).hexdigest() for k, v in wanted.items()}
        present = {}
        for job in self._api.call("cron.list", includeDisabled=True, query=_PREFIX)["jobs"]:
            key = job["name"].removeprefix(_PREFIX)
            if key == job["name"] or bootstrap.is_unreadable("scheduled_tasks", key):
                continue
            if job.get("description") == digests.get(key, ""):
                present[key] = job["state"]
            else:
                self._api.call("cron.remove", id=job["id"])
        added, health = {}, {}
        for key, config in wanted.items():
            failure = present.get(key, {}).get("lastError")
            try:
                if key not in present and self._added.get(key) != digests[key]:
                    names = {"name": _PREFIX + key, "description": digests[key]}
                    self._api.call("cron.add", **{**config, **names})
                added[key] = digests[key]
            except (RejectedError, TypeError) as error:
                failure = str(error)
            health[key] = (
                {"status": "error", "reason": failure} if failure else {"status": "applied"}
            )
        if added != self._added:
            self._file.save_eventually(added)
        self._added, self.health = added, health
