"""What the commands that work without the server share."""

from clawmanager_client._environ import EnvReader
from clawmanager_client.agent._home import become_owner
from clawmanager_client.agent._logging import LogOptions, configure_logging
from clawmanager_client.skills._store import SkillStore
from hermes_agent.runtime import Hermes


def find_hermes(env: EnvReader) -> Hermes:
    """It works from a desktop terminal too, which may have none of the agent's variables."""
    configure_logging(LogOptions("warning"))
    hermes = Hermes(env)
    fallback = env.text("HERMES_HOME", default="~/.hermes")
    hermes.home = env.path("CLAWMANAGER_AGENT_PERSISTENT_DIR", default=fallback)
    return hermes


def open_home() -> tuple[Hermes, SkillStore]:
    env = EnvReader()
    hermes = find_hermes(env)
    env.check()
    become_owner(hermes.home)
    return hermes, SkillStore(hermes.skill_layout(), hermes.state_dir, hermes.instance_id)
