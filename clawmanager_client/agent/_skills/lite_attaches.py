"""Finishes what a Lite pod's server leaves undone when it attaches or detaches a skill.

It writes the folder itself, without hidden files, and resets every mode in the home. July's server
then queues a command, and later ones do not. On NFS no event tells of any of it, so we poll.
"""

import logging
from dataclasses import replace
from functools import partial

from clawmanager_client import models
from clawmanager_client._base.errors import ClawManagerError, UnavailableError
from clawmanager_client.agent._commands.poller import Poller
from clawmanager_client.agent._config.configurator import Configurator
from clawmanager_client.agent._core.connection import Connection
from clawmanager_client.agent._core.events import Event
from clawmanager_client.agent._core.loop import Loop
from clawmanager_client.agent._core.shared import Shared
from clawmanager_client.agent._home.modes import needs_restoring, restore_modes
from clawmanager_client.agent._skills.download import download, stage_package
from clawmanager_client.agent._skills.inventory import Inventory
from clawmanager_client.agent._skills.names import shared_upload_name
from clawmanager_client.agent._skills.row import DISCOVERED
from clawmanager_client.skills._model import LIBRARY, Skill, SkillError, describe_os_error
from clawmanager_client.skills._store.store import Install, SkillStore

log = logging.getLogger("clawmanager")

_POLL_SECONDS = 1
_QUIET_SECONDS = 0.5  # The server has finished once it has reset nothing for so long.
_CALL_SECONDS = 300
_HIDDEN_FILES_SECONDS = 300  # Hidden files are not watched, so they are polled.


class LiteAttaches:
    def __init__(
        self,
        runtime_name: str,
        store: SkillStore,
        inventory: Inventory,
        connection: Connection,
        poller: Poller,
        configurator: Configurator,
        shared: Shared,
    ) -> None:
        self._upload_name = shared_upload_name("attached-skills", runtime_name)
        self._store = store
        self._inventory = inventory
        self._connection = connection
        self._poller = poller
        self._configurator = configurator
        self._shared = shared
        self._folders = shared.options.home, store.state_dir
        self._seen_write = inventory.arrivals.last_write()
        self._was_reset = False
        # Two loops, so that modes are restored while the server is slow or away.
        self.loop = Loop("attached skills", self._take_in, shared)
        modes = Loop("home modes", self._restore_modes, shared)
        self.copies_loop = Loop("skill copies", self._update_copies, shared, gap=1)
        self.loops = [modes, self.loop, self.copies_loop] if shared.options.in_lite_pod else []

    def _update_copies(self) -> float:
        # Only a Lite tenant needs it.
        from clawmanager_client.agent._skills.copies import GRACE_SECONDS, SkillCopies

        if not self._is_quiet() or not self._store.has_scanned:
            return _QUIET_SECONDS
        try:
            is_waiting = SkillCopies(self._store).update(self._inventory.arrivals.listable())
        except OSError as error:
            raise SkillError(describe_os_error(error)) from None
        return GRACE_SECONDS if is_waiting else _HIDDEN_FILES_SECONDS

    def _is_quiet(self) -> bool:
        """The server's reset fails if a file vanishes under it, so nothing moves meanwhile."""
        return self._configurator.is_ready and not needs_restoring(*self._folders)

    def _restore_modes(self) -> float:
        if needs_restoring(*self._folders):
            self._was_reset = True
            restore_modes(*self._folders)
            return _QUIET_SECONDS
        # A command may have restored the modes before we looked.
        last_write = self._inventory.arrivals.last_write()
        if self._was_reset or last_write != self._seen_write:
            self._was_reset, self._seen_write = False, last_write
            self._shared.events.emit(Event.SERVER_CHANGED_HOME)
        return _POLL_SECONDS

    def _take_in(self) -> float | None:
        if not self._is_quiet():
            return _QUIET_SECONDS
        arrivals = self._inventory.arrivals
        if not (last_write := arrivals.last_write()):
            return None
        self._poller.take_all(_CALL_SECONDS)
        self._store.scan()
        for skill in arrivals.unclaimed():
            self._store.adopt(skill)
            self._inventory.list.skip_grace(skill.path)  # It may have replaced a local skill.
        awaited = arrivals.awaiting_install()
        # Adopted, but not completed, perhaps before a restart.
        unfinished = {path for path, r in self._store.records().items() if not r.tree_sha256}
        written = [
            skill
            for skill in self._store.skills
            if skill.source == LIBRARY
            and not skill.edited
            and skill.path not in awaited
            and (skill.path in unfinished or arrivals.is_as_old_as(skill, last_write))
        ]
        if written:
            # An attach erases the row's path and hash, even if we had the skill already.
            paths = {str(skill.path) for skill in written}
            self._inventory.sync("attach", again=lambda row: row.path in paths)
        for skill in written:
            self._complete(skill)
        arrivals.forget_before(last_write)
        return None

    def _complete(self, skill: Skill) -> None:
        """Put the whole package in the place of the server's copy."""
        assert skill.origin is not None
        if not self._store.lacks_hidden_files(skill.path):
            return
        try:
            origin = skill.origin
            if not origin.skill_version:
                origin = replace(origin, skill_version=self._find_version(skill))
            fetch = partial(download, self._connection, origin.skill_version, timeout=_CALL_SECONDS)
            check = self._shared.deadline(_CALL_SECONDS).check
            stage = partial(stage_package, fetch=fetch, content_md5=skill.content_md5, check=check)
            install = Install(skill.path, origin, stage, skill.content_md5, replacing=skill)
            if isinstance(result := self._store.install_all([install])[skill.path], Exception):
                raise result
            self._inventory.rescan()
        except UnavailableError as error:
            if error.status != 500:  # A 500 is usually permanent, and would block other skills.
                raise
            _warn_incomplete(skill, error)
        except ClawManagerError as error:
            _warn_incomplete(skill, error)

    def _find_version(self, skill: Skill) -> str:
        """No route gives an agent the version of an attached skill.

        But packages are shared by a hash that ignores hidden files. So an upload of the visible
        files, under a name of our own, answers with a version whose package is the library's.
        """
        record = models.SkillRecord(
            identifier=self._upload_name, content_md5=skill.content_md5, source=DISCOVERED
        )
        with self._store.package(skill, self._shared.deadline(_CALL_SECONDS).check) as (file, _):
            try:
                with self._connection.calling(quick=False) as client:
                    uploaded = client.upload_skill(file, record, timeout=_CALL_SECONDS)
            finally:
                self._inventory.clean_up(soon=True)
        return f"ver_{uploaded.current_version_id}"


def _warn_incomplete(skill: Skill, error: ClawManagerError) -> None:
    log.warning("%s may lack its hidden files; attach it again: %s", skill.identifier, error)
