"""The runner's own variables."""

from clawmanager_client.toolkit import PodGateway, Variables


class HermesSettings:
    def __init__(self, env: Variables) -> None:
        """What is wrong is noted in `env`."""
        self.environ = env.environ
        self.home = env.path("HERMES_HOME", default="~/.hermes")  # Unless ClawManager names one.
        port = 0 if PodGateway.from_env(env) else 3001
        self.desktop_port = env.integer("HERMES_DESKTOP_PORT", default=port, low=0, high=65535)
        self.service = env.path("HERMES_GATEWAY_SERVICE", default="/run/service/hermes-gateway")
        self.skill_dirs = env.paths("HERMES_SKILL_DIRS")
        self.with_plugin = env.flag("HERMES_USAGE_PLUGIN", default=True)
