"""Everything that the agent takes from its environment, read and checked in one go."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from clawmanager_client._base.variables import Variables
from clawmanager_client._wire.settings import Settings
from clawmanager_client.agent._core.logs import LogOptions
from clawmanager_client.toolkit._pod_gateway import POD_SOCKET


@dataclass(frozen=True)
class Options:
    environ: Mapping[str, str] = field(repr=False)
    settings: Settings
    home: Path
    logging: LogOptions
    skill_poll_seconds: float
    """Above 0, skills are scanned this often and not watched."""
    skill_grace_seconds: float
    """How long a skill's folder may be missing before it is reported as removed."""
    in_lite_pod: bool
    """There the server writes a skill's folder itself, and only then queues the command."""

    @classmethod
    def read(cls, env: Variables) -> Self:
        logging = LogOptions.read(env)
        poll_seconds = env.seconds("CLAWMANAGER_AGENT_SKILL_POLL_SECONDS", default=0)
        grace_seconds = env.seconds("CLAWMANAGER_AGENT_SKILL_GRACE_SECONDS", default=20)
        settings = Settings._read(env)
        in_pod = bool(env.text(POD_SOCKET, default=""))
        assert settings.persistent_dir is not None
        return cls(
            env.environ,
            settings,
            settings.persistent_dir,
            logging,
            poll_seconds,
            grace_seconds,
            in_pod,
        )
