"""The sources that the environment sets up."""

from clawmanager_client._base.variables import Variables
from clawmanager_client.skills._model import SkillError
from clawmanager_client.skills._sources.base import Source
from clawmanager_client.skills._sources.hub import BuiltIn, Hub
from clawmanager_client.skills._sources.tenant import BucketTenant


def configured_sources(env: Variables) -> list[Source]:
    """The strongest first. One that is set up wrongly is left out, and noted in `env`."""
    sources: list[Source] = []
    if env.text("CLAWMANAGER_SKILLS_TENANT_ID", default=""):
        known = len(env.problems)
        tenant = BucketTenant.from_env(env)
        sources += [tenant] if len(env.problems) == known else []
    for variable, trust in (("TRUSTED_HUBS", "trusted"), ("HUBS", "community")):
        variable = f"CLAWMANAGER_SKILLS_{variable}"
        for address in env.text(variable, default="").replace(",", " ").split():
            try:
                sources.append(Hub(address, trust, env.environ))
            except SkillError as error:
                env.problems.append(f"{variable}: {error}")
    if env.text("CLAWMANAGER_SKILLS_BUILTIN_DIR", default=""):
        sources.append(BuiltIn(env.path("CLAWMANAGER_SKILLS_BUILTIN_DIR")))
    return sources
