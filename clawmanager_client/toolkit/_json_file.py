"""Edits single values of a JSON file."""

import json
import re
from pathlib import Path
from typing import Any

from clawmanager_client.toolkit._user_file import Key, UserFile, look_up, with_value


class JsonFile(UserFile):
    """A JSON object. An edit keeps the other values, their order, the indent and the line ends.

    A key is a path, such as `("gateway", "port")`. A file with comments is refused.
    """

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        try:
            self._data = json.loads(self.text) if self.text.strip() else {}
        except (ValueError, RecursionError) as error:
            line = f" (line {error.lineno})" if isinstance(error, json.JSONDecodeError) else ""
            raise self.error(f"is not plain JSON{line}") from None
        if not isinstance(self._data, dict):
            raise self.error("is not a JSON object")
        indent = re.search(r"\n([ \t]+)", self.text)
        self._indent = indent[1] if indent else "  "

    def get(self, key: Key) -> Any:
        """The value, or None if there is none."""
        return look_up(self._data, key)

    def put(self, key: Key, value: Any) -> None:
        """Set it, or with None remove it, along with any section that this leaves empty."""
        if value == self.get(key):
            return
        for depth in range(1, len(key)):
            if not isinstance(self.get(key[:depth]), dict | None):
                raise self.error(f"has a value at {'.'.join(key[:depth])} that we would destroy")
        self._data = with_value(self._data, key, value) or {}
        text = json.dumps(self._data, indent=self._indent, ensure_ascii=False)
        # Half a surrogate pair can stand in JSON only as an escape. Stray bytes stay as they are.
        text = re.sub("[\ud800-\udc7f\udd00-\udfff]", lambda m: f"\\u{ord(m[0]):04x}", text)
        self.text = f"{text}\n".replace("\n", self.newline)
