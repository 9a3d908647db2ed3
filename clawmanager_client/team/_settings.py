"""What a member of a Team is given."""

import hashlib
import json
import os
import re
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from clawmanager_client._base.text import register_secrets
from clawmanager_client._base.variables import Variables

_PREFIX = "CLAWMANAGER_TEAM_"


def socket_path(home: Path) -> Path:
    """Where the worker of that home waits for its runtime. The Teams page has the protocol."""
    # Not in the home: a socket's path may have only 108 bytes, and an import replaces the home.
    digest = hashlib.sha256(os.fsencode(os.path.realpath(home))).hexdigest()[:12]
    # Not by TMPDIR, in which the agent, the runtime and an operator's shell may differ.
    if pod_socket := Variables().text("CLAWMANAGER_POD_SOCKET", default=""):  # All share its /tmp.
        folder = Path(pod_socket).with_name("tmp")
    else:
        folder = Path("/tmp" if os.access("/tmp", os.W_OK) else tempfile.gettempdir())
    return folder / f"clawmanager-team-{digest}" / "socket"


class TeamSettings:
    def __init__(self, env: Variables) -> None:
        """Raises `SettingsError`."""

        def text(name: str, default: str | None = None) -> str:
            return env.text(_PREFIX + name, default=default)

        team, member, url = text("ID"), text("MEMBER_ID"), text("REDIS_URL")
        try:
            parts = urlsplit(url)
            is_url = parts.scheme in ("redis", "rediss") and parts.hostname and parts.port != 0
            register_secrets([parts.password, unquote(parts.password or "")], secret=True)
        except ValueError:
            is_url = False
        if url and not is_url:
            env.problems.append(f"{_PREFIX}REDIS_URL must begin with redis:// or rediss://")
        roster = _roster(text("CONFIG_JSON", ""), text("CONFIG_PATH", ""))
        self.team_id, self.member_id, self.redis_url = team, member, url
        self.role = text("ROLE", "worker")
        self.leader_id = str(roster.get("leaderMemberId") or "")
        self.only_to_leader = text("COMMUNICATION_MODE", "") not in ("peer_assisted", "full_mesh")
        self.autorun = env.flag(f"{_PREFIX}AUTORUN", default=True)
        self.turn_seconds = env.seconds("CLAWMANAGER_TEAM_TURN_TIMEOUT", default=7200)
        self.runtime_seconds = env.seconds("CLAWMANAGER_TEAM_RUNTIME_TIMEOUT", default=300)
        self.shared_dir = env.path(f"{_PREFIX}SHARED_DIR", default="/team")
        self.instructions = text("SYSTEM_PROMPT", "") or text("MEMBER_DESCRIPTION", "")
        self.group = text("CONSUMER_GROUP", "team-members")
        self.inbox = text("INBOX_KEY", key_of(team, "inbox", member))
        self.events = text("EVENTS_KEY", key_of(team, "events"))
        self.presence = text("PRESENCE_KEY", key_of(team, "presence"))
        self.dead_letters = text("DLQ_KEY", key_of(team, "dlq"))
        env.check()

    @property
    def why_unsupported(self) -> str:
        if self.member_id == (self.leader_id or None) or self.role.lower() == "leader":
            return "this member is the Team's leader, and this agent can only be a worker"
        return ""


def key_of(team_id: str, *parts: str) -> str:
    return re.sub(r"[^A-Za-z0-9_:.-]", "-", ":".join(("claw:team", team_id, *parts)))


def _roster(text: str, path: str) -> dict[str, Any]:
    """A worker can do without it."""
    with suppress(OSError, ValueError, RecursionError):
        if isinstance(roster := json.loads(text or Path(path).read_bytes()), dict):
            return roster
    return {}
