"""Our agent with one thing broken on purpose, to show that a check can fail."""

import os
import sys

from clawmanager_client._client import Client
from clawmanager_client.agent import (
    _engine,
    _inventory,
    _journal,
    _keeper,
    _link,
    _metrics,
    _outbox,
    _skill_list,
    _skill_record,
)
from clawmanager_client.agent._bootstrap import Bootstrap
from clawmanager_client.skills import _archive, _files, _store
from hermes_agent.cli import main


def without_hash_check(staged, origin, _, provenance=_store._provenance):
    return provenance(staged, origin, "")


def wrong_hash(*arguments, fingerprint=_files.fingerprint):
    return fingerprint(*arguments)[::-1]


def only_once(self, rebuild=_skill_list.SkillList._rebuild):
    if self._skills is None:
        rebuild(self)


def leak(*_):
    print(os.environ["CLAWMANAGER_AGENT_BOOTSTRAP_TOKEN"], flush=True)


BREAKS = {
    "lifecycle": (_link.Link, "heartbeat_interval", 15),
    "metrics": (_metrics.Metrics, "_memory", lambda _: None),
    "bootstrap": (Bootstrap, "from_env", Bootstrap),
    "secrets": (_engine.Engine, "_on_new_session", leak),
    "inventory": (_skill_list.SkillList, "_rebuild", only_once),
    "attach": (_inventory, "_row_to_install", lambda _: None),
    "library": (_skill_list, "upload_name", lambda row: row.identifier),
    "packages": (_archive, "fingerprint", wrong_hash),
    "install": (_skill_record, "WIRE_SOURCES", {}),
    "removal": (_store.SkillStore, "remove", lambda *_: None),
    "bad-packages": (_store, "_provenance", without_hash_check),
    "commands": (_outbox.Outbox, "_start", lambda *_: None),
    "faults": (
        Client,
        "_perform",
        lambda self, call: self._attempt(call, self.session or self.register(), 1e9),
    ),
    "restarts": (_keeper, "load_session", lambda *_: None),
    "journal": (_journal.Journal, "_write", lambda *_: None),
}

if __name__ == "__main__":
    setattr(*BREAKS[sys.argv[1]])
    main([])
