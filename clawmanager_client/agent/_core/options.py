"""Everything that the agent takes from its environment, read and checked in one go."""

from clawmanager_client._base.variables import Variables
from clawmanager_client._wire.settings import Settings
from clawmanager_client.agent._core.logs import LogOptions
from clawmanager_client.toolkit._pod_gateway import POD_SOCKET


class Options:
    def __init__(self, env: Variables) -> None:
        """Raises `SettingsError`."""
        self.environ = env.environ
        self.logging = LogOptions.read(env)
        self.skill_poll_seconds = env.seconds("CLAWMANAGER_AGENT_SKILL_POLL_SECONDS", default=0)
        """Above 0, skills are scanned this often and not watched."""
        self.skill_grace_seconds = env.seconds("CLAWMANAGER_AGENT_SKILL_GRACE_SECONDS", default=20)
        """How long a skill's folder may be missing before it is reported as removed."""
        self.in_lite_pod = bool(env.text(POD_SOCKET, default=""))
        self.settings = Settings._read(env)
        self.home = env.path("CLAWMANAGER_AGENT_PERSISTENT_DIR")
