"""Edits single values of a JSON file."""

import json
import re

from clawmanager_client.toolkit._data_file import DataFile, Section


class JsonFile(DataFile):
    """A JSON object. An edit keeps the other values, their order, the indent and the line ends.

    Its keys are those of a `YamlFile`. A file with comments is refused.
    """

    def _parse(self, text: str) -> Section:
        try:
            data = json.loads(text) if text.strip() else {}
        except (ValueError, RecursionError) as error:
            line = f" (line {error.lineno})" if isinstance(error, json.JSONDecodeError) else ""
            raise self.error(f"is not plain JSON{line}") from None
        if not isinstance(data, dict):
            raise self.error("is not a JSON object")
        return data

    def _render(self, text: str, old: Section, new: Section) -> str:
        indent = re.search(r"[\r\n]([ \t]+)", text)
        text = json.dumps(new, indent=indent[1] if indent else "  ", ensure_ascii=False)
        # Half a surrogate pair can stand in JSON only as an escape. Stray bytes stay as they are.
        text = re.sub("[\ud800-\udc7f\udd00-\udfff]", lambda m: f"\\u{ord(m[0]):04x}", text)
        return f"{text}\n".replace("\n", self.newline)
