"""A skill that comes with the runtime makes way for the library's or the tenant's of that name."""

import logging
import os

from clawmanager_client._base.errors import ClawManagerError
from clawmanager_client.agent._skills.arrivals import Arrivals
from clawmanager_client.agent._skills.skill_list import SkillList
from clawmanager_client.skills._model import AHEAD_OF_BUNDLED, LIBRARY
from clawmanager_client.skills._store.store import SkillStore

log = logging.getLogger("clawmanager")


class BundledSkills:
    """For a runtime that loads neither of two skills with one name."""

    def __init__(
        self, store: SkillStore, skill_list: SkillList, arrivals: Arrivals, *, in_lite_pod: bool
    ) -> None:
        self._in_lite_pod = in_lite_pod
        self._store = store
        self._arrivals = arrivals
        self._list = skill_list
        self._settled: object = None

    def reconcile(self) -> bool:
        """Set aside those that clash, and bring back the others. Returns whether any has moved."""
        store = self._store
        if store.layout.other_names is None:
            return False
        self._list.update()
        # A library skill keeps its name during its grace period.
        known = (*store.skills, *self._list.missing_skills())
        claimed = {name for s in known if s.source in AHEAD_OF_BUNDLED for name in s.names}
        rivals = [skill for skill in self._arrivals.listable() if skill.is_one_of(claimed)]
        occasion = claimed, [skill.path for skill in rivals]
        if occasion == self._settled:
            return False
        self._settled, has_moved = occasion, False
        bundled = store.layout.bundled_names() if rivals else ()
        try:
            for skill in rivals:
                if skill.is_one_of(bundled):
                    store.remove(skill.path, "displaced")
                    self._list.skip_grace(skill.path)
                    log.info("%s is set aside for another skill of that name", skill.path)
                    has_moved = True
            if self._in_lite_pod:
                self._replace_overwritten()
            for item in store.shelf.items():
                path = item.original_path
                is_free = claimed.isdisjoint({item.name, path.name}) and not os.path.lexists(path)
                if item.reason == "displaced" and is_free:
                    store.restore(item)
                    log.info("%s is back, since no other skill has its name now", path)
                    has_moved = True
        except (ClawManagerError, OSError) as error:
            log.warning("a bundled skill could not be moved: %s", error)
        return has_moved

    def _replace_overwritten(self) -> None:
        """A Lite pod's server writes over one at the top of the root, so we shelve a new copy."""
        store, shipped = self._store, self._store.layout.bundled_folder
        if shipped is None:
            return
        for skill in store.skills:
            original = shipped / skill.path.name
            if skill.source == LIBRARY and (original / "SKILL.md").exists():
                shelved = {i.original_path for i in store.shelf.items() if i.reason == "displaced"}
                if skill.path not in shelved and original.name in store.layout.bundled_names():
                    store.shelve_copy(original, skill.path, "displaced")
