"""Runs in Hermes's own Python: does the jobs that are due, and ends when none is running.

`hermes cron tick` would hold up every other job until the slowest has ended.
"""

import importlib
import time
from typing import Any

_LOOK_SECONDS = 5


def _hermes(name: str) -> Any:
    module, _, attribute = name.rpartition(".")
    return getattr(importlib.import_module(module), attribute)


def main() -> None:
    # The same set-up as the gateway's. That import turns keys of config.yaml into variables.
    _hermes("hermes_cli.env_loader.load_hermes_dotenv")()
    importlib.import_module("gateway.run")
    _hermes("hermes_logging.setup_logging")()
    _hermes("hermes_cli.plugins.discover_plugins")()
    config = _hermes("hermes_cli.config.load_config")()
    _hermes("agent.shell_hooks.register_from_config")(config, accept_hooks=False)
    _hermes("cron.executions.recover_interrupted_executions")()
    scheduler = importlib.import_module("cron.scheduler")
    while True:
        if not _hermes("gateway.status.get_running_pid")(cleanup_stale=False):
            scheduler.tick(verbose=False, sync=False)
        look_at = time.monotonic() + _LOOK_SECONDS
        while time.monotonic() < look_at:
            if not scheduler.get_running_job_ids():
                return
            time.sleep(0.2)


if __name__ == "__main__":
    main()
