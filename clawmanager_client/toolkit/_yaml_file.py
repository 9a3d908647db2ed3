"""Reads a YAML file within limits, and checks each edit by parsing the result."""

from typing import Any

import yaml

from clawmanager_client.toolkit._data_file import DataFile, Section
from clawmanager_client.toolkit._yaml_edit import LOADER, edit

_MOST_LEVELS = 100
_MOST_REPEATED = 1 << 20  # What aliases may add, in values and their characters.


class YamlFile(DataFile):
    """A YAML mapping, edited in its text so that comments and layout stay. It needs PyYAML.

    A key is a path, such as `("model", "default")`, or one name. A key that ends in `"[]", item`
    stands for that item of a list, and its value is True or None.

    An edit changes only its own key: an alias to a changed value is written out. The file may have
    4 MiB and 100 levels, and its aliases may add 1 MiB.
    """

    _most_bytes = 4 << 20

    def _parse(self, text: str) -> Section:
        try:
            self._check_limits(text)
            data = yaml.load(text, LOADER)
        except UnicodeError:
            raise self.error("is not UTF-8; save it as that") from None
        except (yaml.YAMLError, ValueError, LookupError, AttributeError) as error:
            mark = getattr(error, "problem_mark", None)  # Its text would quote the file.
            raise self.error("is not YAML" + (f" (line {mark.line + 1})" if mark else "")) from None
        if not isinstance(data, dict | None):
            raise self.error("is not a YAML mapping")
        return data or {}

    def _render(self, text: str, old: Section, new: Section) -> str:
        try:
            text = edit(text, self.newline, old, new)
            agrees = (yaml.load(text, LOADER) or {}) == new
        except (yaml.YAMLError, ValueError):
            agrees = False
        if not agrees:
            names = [str(name) for name in {**old, **new} if old.get(name) is not new.get(name)]
            raise self.error(f"writes {', '.join(names)} in a way that cannot be edited safely")
        return text

    def _check_limits(self, text: str) -> None:
        """Before anything is built: a few aliases can stand for billions of values."""
        anchors: dict[str, tuple[int, int] | None] = {}  # Size and height. None until it ends.
        unfinished: list[list[Any]] = [[None, 0, 0]]  # Each collection's anchor, size and height.
        repeated = 0
        for event in yaml.parse(text, LOADER):
            anchor, size, height = getattr(event, "anchor", None), 0, 0
            if isinstance(event, yaml.CollectionStartEvent):
                unfinished.append([anchor, 1, 0])
                anchors[anchor or ""] = None
            elif isinstance(event, yaml.CollectionEndEvent):
                anchor, size, height = unfinished.pop()
                anchors[anchor] = size, (height := height + 1)
            elif isinstance(event, yaml.ScalarEvent):
                anchors[anchor or ""] = (size := 1 + len(event.value)), 0
            elif isinstance(event, yaml.AliasEvent):
                if (target := anchors.get(anchor or "", (0, 0))) is None:
                    line = event.start_mark.line + 1  # type: ignore[union-attr]
                    raise self.error(f"has an alias inside its own anchor (line {line})")
                size, height = target
                if (repeated := repeated + size) > _MOST_REPEATED:
                    raise self.error("has aliases that repeat more than the limit of 1 MiB")
            if len(unfinished) + height > _MOST_LEVELS + 1:
                raise self.error(f"is over the limit of {_MOST_LEVELS} levels")
            unfinished[-1][1] += size
            unfinished[-1][2] = max(unfinished[-1][2], height)
