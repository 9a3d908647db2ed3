"""Fails the build unless our plugin, in `HERMES_HOME`, works in the Hermes that runs this."""

import os
import runpy
import sys
from pathlib import Path

Path(os.environ["HERMES_HOME"], "config.yaml").write_text("plugins: {enabled: [clawmanager]}")
os.environ["HERMES_TEAM_SOCKET"] = os.devnull  # So that its part for Teams is loaded too.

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
    try:  # Lite's login. The dashboard would only log that it cannot be imported.
        runpy.run_path(f"{os.environ['HERMES_HOME']}/plugins/clawmanager/dashboard/login.py")
        sys.exit()
    except ImportError as error:
        problem = f"it cannot log in to the dashboard: {error}"
sys.exit(f"The ClawManager plugin does not load in this Hermes: {problem}")
