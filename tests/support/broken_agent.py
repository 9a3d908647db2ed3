"""Our agent with one thing broken on purpose, to show that a check can fail."""

import os
import sys
from unittest.mock import patch

from clawmanager_client._wire.client import Client
from clawmanager_client.agent._commands.journal import CommandJournal
from clawmanager_client.agent._commands.outbox import Outbox
from clawmanager_client.agent._config.bootstrap import Bootstrap
from clawmanager_client.agent._core.connection import Connection
from clawmanager_client.agent._home import state_directory
from clawmanager_client.agent._reporting.metrics import Metrics
from clawmanager_client.agent._skills import inventory, row, skill_list
from clawmanager_client.skills import _archive, _files
from clawmanager_client.skills._store import staged, store
from hermes_agent.cli import main


def without_hash_check(tree, origin, _, provenance=staged._provenance):
    return provenance(tree, origin, "")


def wrong_hash(*arguments, fingerprint=_files.fingerprint):
    return fingerprint(*arguments)[::-1]


def only_once(self, rebuild=skill_list.SkillList._rebuild):
    if self._skills is None:
        rebuild(self)


def leak(*_):
    print(os.environ["CLAWMANAGER_AGENT_BOOTSTRAP_TOKEN"], flush=True)


BREAKS = {
    "lifecycle": (Connection, "heartbeat_interval", 15),
    "metrics": (Metrics, "_memory", lambda _: None),
    "bootstrap": (Bootstrap, "from_env", lambda *_: Bootstrap()),
    "secrets": (state_directory.StateDirectory, "delete_leftovers", leak),
    "inventory": (skill_list.SkillList, "_rebuild", only_once),
    "attach": (inventory, "row_to_install", lambda _: None),
    "library": (skill_list, "upload_name", lambda row: row.identifier),
    "packages": (_archive, "fingerprint", wrong_hash),
    "install": (row, "WIRE_SOURCES", {}),
    "removal": (store.SkillStore, "remove", lambda *_: None),
    "bad-packages": (staged, "_provenance", without_hash_check),
    "commands": (Outbox, "_start", lambda *_: None),
    "faults": (
        Client,
        "_perform",
        lambda self, call: self._attempt(call, self.session or self.register(), 1e9),
    ),
    "restarts": (state_directory, "load_session", lambda *_: None),
    "journal": (CommandJournal, "_write", lambda *_: None),
}

if __name__ == "__main__":
    patch.object(*BREAKS[sys.argv[1]]).start()  # It fails if the name has gone.
    main([])
