"""What JSON and YAML files share: edits go to the data, and reach the text all at once."""

from abc import ABC, abstractmethod
from typing import Any

from clawmanager_client.toolkit._user_file import Key, UserFile, as_key

Section = dict[Any, Any]
_MEMBER = "[]"


class DataFile(UserFile, ABC):
    _text: str
    _data: Section
    _data_in_text: Section
    _copies: dict[int, Section]

    @property
    def text(self) -> str:
        """Its content, with every edit so far. Raises `FileError` if one cannot be made."""
        if self._data is not self._data_in_text:
            self._text = self._render(self._text, self._data_in_text, self._data)
            self._data_in_text, self._copies = self._data, {}
        return self._text

    @text.setter
    def text(self, text: str) -> None:
        self._data = self._data_in_text = self._parse(text)
        self._text = text
        self._copies = {}

    def get(self, key: Key | str) -> Any:
        """The value, or None if there is none."""
        key = as_key(key)
        if key[-2:-1] == (_MEMBER,):
            return key[-1] in _as_list(self.get(key[:-2])) or None
        value: Any = self._data
        for name in key:
            value = value.get(name) if isinstance(value, dict) else None
        return value

    def put(self, key: Key | str, value: Any) -> None:
        """Set it, or with None remove it, along with any section that this leaves empty."""
        if value == self.get(key := as_key(key)):
            return
        for depth in range(1, len(key)):
            section = self.get(key[:depth])
            if section and not isinstance(section, list | str if key[depth] == _MEMBER else dict):
                raise self.error(f"has a value at {'.'.join(key[:depth])} that we would destroy")
        if key[-2:-1] == (_MEMBER,):
            items = [item for item in _as_list(self.get(key[:-2])) if item != key[-1]]
            key, value = key[:-2], ([*items, key[-1]] if value else items) or None
        self._data = self._writable(self._data)
        sections = [self._data]
        for name in key[:-1]:
            sections[-1][name] = self._writable(sections[-1].get(name) or {})
            sections.append(sections[-1][name])
        sections[-1][key[-1]] = value
        for section, name in zip(sections[::-1], key[::-1], strict=True) if value is None else ():
            del section[name]
            if section:
                break

    def _writable(self, section: Section) -> Section:
        """A section is copied at its first edit, so that all the others stay the same objects."""
        if id(section) not in self._copies:
            section = dict(section)
            self._copies[id(section)] = section
        return section

    @abstractmethod
    def _parse(self, text: str) -> Section: ...

    @abstractmethod
    def _render(self, text: str, old: Section, new: Section) -> str: ...


def _as_list(value: Any) -> list[Any]:
    """People write one name in place of a list of them."""
    return value if isinstance(value, list) else [value] if isinstance(value, str) and value else []
