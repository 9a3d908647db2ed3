"""Fails the build unless our plugin, in `HERMES_HOME`, works in the Hermes that runs this."""

import os
import sys
from pathlib import Path

Path(os.environ["HERMES_HOME"], "config.yaml").write_text("plugins: {enabled: [clawmanager]}")

from agent import prompt_builder  # noqa: E402
from hermes_cli import plugins  # noqa: E402

plugins.discover_plugins()
manager = plugins.get_plugin_manager()
ours = next((plugin for plugin in manager.list_plugins() if plugin["name"] == "clawmanager"), None)

if ours is None or not ours["enabled"]:
    problem = ours["error"] if ours else "it was not found"
# Hermes accepts a hook of any name, and the plugin hides its own errors.
elif unknown := sorted(set(manager._hooks) - plugins.VALID_HOOKS):
    problem = f"Hermes never calls {', '.join(unknown)}"
elif not hasattr(prompt_builder, "clear_skills_system_prompt_cache"):
    problem = "it cannot refresh the list of skills"
else:
    sys.exit()
sys.exit(f"The ClawManager plugin does not load in this Hermes: {problem}")
