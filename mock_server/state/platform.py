"""Everything that the mock's ClawManager knows."""

import asyncio
import hashlib
import json
import secrets
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from mock_server.common import Json, Refusal, ServerClock, rfc3339
from mock_server.dialects import RULES, Dialect
from mock_server.packages import Package, read_package
from mock_server.state.commands import CommandRecord, Commands
from mock_server.state.database import Timestamps
from mock_server.state.instance_skills import InstanceSkills
from mock_server.state.instances import InstanceRecord, Instances
from mock_server.state.library import Library
from mock_server.state.pods import Pods

NO_PROXY = dict.fromkeys(("NO_PROXY", "no_proxy"), "127.0.0.1,localhost,::1")


@dataclass(frozen=True)
class Config:
    dialect: Dialect
    heartbeat_interval: int
    poll_interval: int
    instances: Mapping[int, str]
    """Bootstrap tokens by instance id."""
    workspace_root: str
    gateway_ports: range
    report_token: str = field(default_factory=lambda: secrets.token_hex(24))
    control_token: str = field(default_factory=lambda: secrets.token_hex(24))


class State:
    def __init__(self, config: Config, store: Path) -> None:
        self.config = config
        self.store = store
        self.url = ""
        self.is_on_loopback = True
        self.clock = ServerClock()
        self.rules = RULES[config.dialect]
        self._timestamps = Timestamps(self.clock, self.rules)
        self.instances = Instances(self.clock, self._timestamps, self.rules)
        self.reset()

    def reset(self) -> None:
        self.instances.clear()
        for instance_id, token in self.config.instances.items():
            self.instances.add(instance_id, token=token)
        self.clock.skew = 0
        self.lose_database()

    def lose_database(self) -> None:
        """Only the instances and their bootstrap tokens survive."""
        before, self.instances = self.instances, Instances(self.clock, self._timestamps, self.rules)
        for instance in before.values():
            self.instances.add(instance.id, instance.type, instance.bootstrap_token)
        self.commands = Commands(self._timestamps)
        self.library = Library(self.clock, self.rules)
        self.pods = Pods(self.clock, self.rules)
        self.instance_skills = InstanceSkills(
            self.library, self.commands, self.pods, self._timestamps, self.rules, self.store
        )
        self.channels: dict[int, tuple[str, Json]] = {}
        """The key and config of each channel that a user has made, by resource id."""
        self.revisions: dict[int, Json] = {}
        shutil.rmtree(self.store, ignore_errors=True)
        self.store.mkdir()

    def instance(self, instance_id: int | None = None) -> InstanceRecord:
        found = self.instances.get(instance_id or next(iter(self.instances), 0))
        if found is None:
            raise Refusal(404, f"there is no instance {instance_id}")
        return found

    async def read_package(self, file: IO[bytes], filename: str) -> Package:
        dialect = self.config.dialect
        return await asyncio.to_thread(read_package, file, filename, dialect, self.store)

    def check_may_call(self, host: str | None) -> None:
        if not host:
            raise Refusal(502, "it has given no address")
        if self.is_on_loopback and host not in ("127.0.0.1", "localhost", "::1"):
            raise Refusal(502, "a mock on loopback calls only what is on loopback")

    def agent_variables(self, instance: InstanceRecord, home: str) -> dict[str, str]:
        return {
            "CLAWMANAGER_AGENT_ENABLED": "true",
            "CLAWMANAGER_AGENT_BASE_URL": self.url,
            "CLAWMANAGER_AGENT_BOOTSTRAP_TOKEN": instance.bootstrap_token,
            "CLAWMANAGER_AGENT_INSTANCE_ID": str(instance.id),
            "CLAWMANAGER_AGENT_PROTOCOL_VERSION": "v1",
            "CLAWMANAGER_AGENT_PERSISTENT_DIR": home,
            "CLAWMANAGER_AGENT_DISK_LIMIT_BYTES": str(10 << 30),
            **NO_PROXY,
            **instance.variables,
        }

    def pod_variables(self) -> dict[str, str]:
        config = self.config
        tokens = {"CONTROL": config.control_token, "REPORT": config.report_token}
        return {
            "CLAWMANAGER_BACKEND_URL": self.url,
            "RUNTIME_WORKSPACE_ROOT": config.workspace_root,
            **{
                f"{p}_AGENT_{k}_TOKEN": tokens[k]
                for k in tokens
                for p in ("RUNTIME", "CLAWMANAGER")
            },
            "POD_IP": "127.0.0.1",
            **NO_PROXY,
        }

    def publish(
        self, instance: InstanceRecord, content: Json, checksum: str | None
    ) -> CommandRecord:
        text = json.dumps(content, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
        for char in "<>&\u2028\u2029":  # Go escapes these.
            text = text.replace(char, f"\\u{ord(char):04x}")
        revision_id = len(self.revisions) + 1
        earlier = sum(1 for known in self.revisions.values() if known["instance_id"] == instance.id)
        self.revisions[revision_id] = {
            "id": revision_id,
            "instance_id": instance.id,
            "source_snapshot_id": 1,
            "revision_no": earlier + 1,
            "content": json.loads(text),
            "checksum": checksum or f"sha256:{hashlib.sha256(text.encode()).hexdigest()}",
            "status": "published",
            "published_by": 1,
            "published_at": rfc3339(self.clock.now()),
        }
        payload = {"revision_id": revision_id, "snapshot_id": 1}
        key = f"apply-config-revision-{revision_id}"
        return self.commands.enqueue(instance, "apply_config_revision", payload, key)

    def view(self, instance: InstanceRecord) -> Json:
        return {
            "agent": instance.agent_view(self.clock.now()),
            "runtime": instance.runtime_view(),
            "commands": [command.view() for command in self.commands.of(instance)],
            "skills": self.instance_skills.view(instance),
        }
