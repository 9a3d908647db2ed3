"""Reads what ClawManager injects through the environment; see `openapi/bootstrap.yaml`."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self, TypeVar

import pydantic

from clawmanager_client._base.errors import describe_invalid
from clawmanager_client._base.json_size import too_deep
from clawmanager_client._base.text import register_secrets
from clawmanager_client._base.variables import Variables
from clawmanager_client.models.bootstrap import Channel, Manifest, Resource
from clawmanager_client.toolkit._secrets import LLM_KEY_NAMES

T = TypeVar("T")
M = TypeVar("M", bound=pydantic.BaseModel)

RESOURCE_KINDS = ("skills", "session_templates", "log_policies", "agents", "scheduled_tasks")
RUNTIME_KINDS = ("llm", "channels", "agents", "scheduled_tasks")
"""Only a runtime can put these into effect."""
_PREFIXES = ("HERMES", "RUNTIME", "OPENCLAW")


@dataclass(frozen=True)
class Llm:
    """ClawManager's OpenAI-compatible gateway."""

    base_url: str
    """Its address, to which `/chat/completions` is added."""
    api_key: str = field(repr=False)
    """This instance's key for it."""
    models: Sequence[str]
    """Never empty. The first is the default."""
    context_windows: Mapping[str, int] = field(default_factory=dict)
    """In tokens, for each model whose window ClawManager knows."""
    vision: Mapping[str, bool] = field(default_factory=dict)
    """Whether a model takes images, where ClawManager says so."""
    reasoning: Mapping[str, bool] = field(default_factory=dict)
    """Whether a model may reason, for each one in which the gateway can switch that."""


@dataclass(frozen=True, repr=False)
class Bootstrap:
    """Everything that was injected and could be read."""

    llm: Llm | None = None
    """The LLM gateway, if ClawManager named one."""
    manifest: Manifest | None = None
    """The list of what was chosen when the instance was created."""
    channels: Mapping[str, Channel] = field(default_factory=dict)
    """Chat channels by key, such as `telegram`. Their credentials are extra fields."""
    skills: Sequence[Resource] = ()
    """Skills that are only configuration. The agent installs these itself."""
    session_templates: Sequence[Resource] = ()
    """The agent stores these, and reports them as stored."""
    log_policies: Sequence[Resource] = ()
    """The agent stores these too."""
    agents: Sequence[Resource] = ()
    """Personas and role profiles."""
    scheduled_tasks: Sequence[Resource] = ()
    """Prompts to be run on a schedule."""

    problems: Sequence[str] = ()
    """What could not be read, by variable and position, never with its content."""

    after_import: bool = False
    """The home was just replaced: what you remember having written no longer holds."""

    _payloads: Mapping[str, Any] = field(default_factory=dict)
    _unread: frozenset[tuple[str, str | None]] = frozenset()

    instance_id: int | None = field(default=None, kw_only=True)
    """The instance that all this is for. None in a shell without the container's variables."""

    @classmethod
    def from_env(cls, environ: Mapping[str, str] | None = None) -> Self:
        """Read it from the environment. This never fails: what is wrong goes into `problems`."""
        reader = _Reader(Variables(environ))
        resources: dict[str, Any] = {kind: reader.resources(kind) for kind in RESOURCE_KINDS}
        return cls(
            llm=reader.llm(),
            manifest=reader.manifest(),
            channels=reader.channels(),
            **resources,
            problems=tuple(reader.env.problems),
            instance_id=Variables(environ).integer("CLAWMANAGER_AGENT_INSTANCE_ID", default=0)
            or None,
            _payloads=reader.payloads,
            _unread=frozenset(reader.unread),
        )

    @property
    def is_present(self) -> bool:
        """False in a shell that lacks the container's variables, where all looks withdrawn."""
        return self.instance_id is not None or self.llm is not None

    def is_unreadable(self, kind: str, key: str | None = None) -> bool:
        """Whether `key` may be missing only because it could not be read.

        If so, keep what you applied for it before. `kind` is a field's name, such as `channels`.
        """
        return (kind, None) in self._unread or (kind, key) in self._unread


class _Reader:
    def __init__(self, env: Variables) -> None:
        self.env = env
        self.payloads: dict[str, Any] = {}
        self.unread: set[tuple[str, str | None]] = set()

    def llm(self) -> Llm | None:
        if not self.env.text("CLAWMANAGER_LLM_BASE_URL", default=""):
            return None
        problems_before = len(self.env.problems)
        base_url = self.env.url("CLAWMANAGER_LLM_BASE_URL")
        key = self.env.token(*LLM_KEY_NAMES)
        models = self._models()
        if len(self.env.problems) > problems_before:
            self.unread.add(("llm", None))
            return None
        windows = self._by_model("CONTEXT_WINDOWS", int, models)
        controls = self._by_model("REASONING_CONTROL", str, models)
        return Llm(
            base_url,
            key,
            models,
            context_windows={model: size for model, size in windows.items() if size > 0},
            vision=self._by_model("VISION", bool, models),
            reasoning=self._by_model("REASONING", bool, [m for m in models if controls.get(m)]),
        )

    def _by_model(self, name: str, kind: type[T], models: Sequence[str]) -> dict[str, T]:
        """A fault here is a problem, and the gateway is used all the same."""
        variable = f"CLAWMANAGER_LLM_{name}"
        values = self._decode(variable, variable, self.env.text(variable, default="{}"))
        if not isinstance(values, dict | None):
            self.env.problems.append(f"{variable} is not a JSON object")
            return {}
        given = {
            model: value for model in models if (value := (values or {}).get(model)) is not None
        }
        if any(type(value) is not kind for value in given.values()):
            self.env.problems.append(f"{variable} has a value that is no {kind.__name__}")
        return {model: value for model, value in given.items() if type(value) is kind}

    def _models(self) -> list[str]:
        text = self.env.text("CLAWMANAGER_LLM_MODEL", "OPENAI_MODEL", default="auto")
        if not text.startswith(("[", "{")):
            return [text]
        listed = self._decode("llm", "CLAWMANAGER_LLM_MODEL", text)
        names = []
        for position, item in enumerate(listed if isinstance(listed, list) else [listed], 1):
            name = item.get("id") or item.get("name") if isinstance(item, dict) else item
            if isinstance(name, str) and name.strip():
                names.append(name.strip())
            elif listed is not None:
                self._refuse("llm", None, f"CLAWMANAGER_LLM_MODEL, item {position}: no model name")
        return list(dict.fromkeys(names)) or ["auto"]

    def manifest(self) -> Manifest | None:
        variable, payload = self._payload("manifest", "BOOTSTRAP_MANIFEST")
        return self._item(Manifest, payload, "manifest", None, variable) if payload else None

    def channels(self) -> dict[str, Channel]:
        variable, payload = self._payload("channels", "CHANNELS")
        channels = {
            key: self._item(Channel, value, "channels", key, f"{variable}, item {position}")
            for position, (key, value) in enumerate(payload.items(), 1)
        }
        return {key: channel for key, channel in channels.items() if channel is not None}

    def resources(self, kind: str) -> list[Resource]:
        variable, payload = self._payload(kind, kind.upper())
        items = payload.get("items") or []
        if not isinstance(items, list):
            self._refuse(kind, None, f"{variable}: `items` is not a list")
            return []
        resources: dict[str, Resource] = {}
        for position, item in enumerate(items, 1):
            key = item.get("key") if isinstance(item, dict) else None
            key = key if isinstance(key, str) else None
            where = f"{variable}, item {position}"
            if key in resources:
                self.env.problems.append(f"{where}: an earlier item has the same key")
            elif resource := self._item(Resource, item, kind, key, where):
                resources[resource.key] = resource
        return list(resources.values())

    def _payload(self, kind: str, suffix: str) -> tuple[str, dict[str, Any]]:
        for prefix in _PREFIXES:
            variable = f"CLAWMANAGER_{prefix}_{suffix}_JSON"
            if text := self.env.text(variable, default="").lstrip("\ufeff"):
                payload = self._decode(kind, variable, text)
                if isinstance(payload, dict):
                    register_secrets(payload)
                    self.payloads[kind] = payload
                    return variable, payload
                if payload is not None:
                    self._refuse(kind, None, f"{variable} is not a JSON object")
                break
        return "", {}

    def _decode(self, kind: str, variable: str, text: str) -> Any:
        try:
            value = json.loads(text)
            json.dumps(value, ensure_ascii=False, allow_nan=False).encode()
            if not too_deep(value):
                return value
            problem = "is over the limit of 100 levels"
        except json.JSONDecodeError as error:
            problem = f"is not JSON: {error.msg} (line {error.lineno}, column {error.colno})"
        except RecursionError:
            problem = "is over the limit of 100 levels"
        except ValueError:
            problem = "holds a number or a character that JSON cannot carry"
        self._refuse(kind, None, f"{variable} {problem}")
        return None

    def _item(self, model: type[M], value: Any, kind: str, key: str | None, where: str) -> M | None:
        try:
            return model.model_validate(value)
        except pydantic.ValidationError as error:
            if any(problem["loc"] == ("key",) for problem in error.errors()):
                key = None  # It could stand for any item.
            self._refuse(kind, key, f"{where}: {describe_invalid(error)}")
            return None

    def _refuse(self, kind: str, key: str | None, problem: str) -> None:
        self.unread.add((kind, key))
        self.env.problems.append(problem)
