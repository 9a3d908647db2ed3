"""The OpenAPI files at run time: which operation a request is, and whether it keeps the rules."""

import functools
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jsonschema_rs
import yaml

from clawmanager_client._base.text import shorten
from mock_server.common import Json

_PACKAGED = Path(__file__).with_name("openapi")
FOLDER = _PACKAGED if _PACKAGED.is_dir() else Path(__file__).parents[1] / "openapi"
_MOST_BREACHES, _LONGEST_VALUE = 20, 200
_VALUE = "<value>"


@dataclass(frozen=True)
class Breach:
    path: list[str | int]
    message: str

    def __str__(self) -> str:
        return f"{'.'.join(map(str, self.path)) or 'the body'}: {self.message}"


@dataclass(frozen=True)
class Operation:
    id: str
    method: str
    path: str
    spec: Json
    """With every `$ref` resolved."""
    _validators: dict[int, Any] = field(default_factory=dict)

    @property
    def request_schema(self) -> Json | None:
        return _json_schema(self.spec.get("requestBody", {}))

    def request_breaches(self, body: Any) -> list[Breach]:
        return self._check(self.request_schema, body)

    def reply_breaches(self, status: int, body: Any) -> list[str]:
        reply = self.spec["responses"].get(str(status))
        if reply is None:
            return [f"status {status} is not in the contract"]
        return list(map(str, self._check(_json_schema(reply), body)))

    def _check(self, schema: Json | None, body: Any) -> list[Breach]:
        if schema is None:
            return []
        if id(schema) not in self._validators:
            self._validators[id(schema)] = _validator(schema)
        return _breaches(self._validators[id(schema)], body)


def command_breaches(command_type: str, side: str, value: Any) -> list[str]:
    """How a `payload` or a `result` differs from `commands.yaml`. No server checks either."""
    commands = document("commands")
    schema = _resolved(commands["x-commands"][command_type][side], commands)
    return list(map(str, _breaches(_validator(schema), value)))


def schema_breaches(file: str, name: str, value: Any) -> list[Breach]:
    return _breaches(_named_validator(file, name), value)


@functools.cache
def _named_validator(file: str, name: str) -> Any:
    return _validator(_resolved({"$ref": f"#/components/schemas/{name}"}, document(file)))


def _validator(schema: Json) -> Any:
    return jsonschema_rs.Draft4Validator(_plain(schema), validate_formats=True, mask=_VALUE)


def _breaches(validator: Any, body: Any) -> list[Breach]:
    try:
        errors = list(validator.iter_errors(body))
    except ValueError as error:
        return [Breach([], str(error))]
    breaches = [Breach(list(e.instance_path), _explain(e)) for e in errors[:_MOST_BREACHES]]
    if more := len(errors) - len(breaches):
        breaches.append(Breach([], f"{more} more fields break the contract"))
    return breaches


def _explain(error: jsonschema_rs.ValidationError) -> str:
    """A long value is left out whole, since the start of a secret could not be masked."""
    value = json.dumps(error.instance, ensure_ascii=False)
    value = value if len(value) <= _LONGEST_VALUE else "the value"
    if isinstance(error.kind, jsonschema_rs.ValidationErrorKind.Enum):  # Its text lists only two.
        return f"{value} is not one of {', '.join(map(str, error.kind.options))}"
    return shorten(error.message, 400).replace(_VALUE, value, 1)


@functools.cache
def document(name: str) -> Json:
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    return dict(yaml.load((FOLDER / f"{name}.yaml").read_bytes(), loader))


@functools.cache
def operations(name: str) -> dict[str, Operation]:
    """The operations of `openapi/<name>.yaml`, by id."""
    return {
        spec["operationId"]: Operation(spec["operationId"], method.upper(), path, spec)
        for path, methods in _resolved(document(name)["paths"], document(name)).items()
        for method, spec in methods.items()
    }


def target_of(reference: str, within: Json) -> tuple[Json, Json]:
    """What a `$ref` points at, and the document that holds it."""
    file, _, pointer = reference.partition("#/")
    holder = document(file.removesuffix(".yaml")) if file else within
    return functools.reduce(dict.__getitem__, pointer.split("/"), holder), holder


def _json_schema(body: Json) -> Json | None:
    schema: Json | None = body.get("content", {}).get("application/json", {}).get("schema")
    return schema


def _resolved(node: Any, within: Json) -> Any:
    if isinstance(node, list):
        return [_resolved(item, within) for item in node]
    if not isinstance(node, dict):
        return node
    if "$ref" in node:
        return _resolved(*target_of(node["$ref"], within))
    return {name: _resolved(value, within) for name, value in node.items()}


def _plain(node: Any) -> Any:
    """OpenAPI's `nullable`, as JSON Schema spells it."""
    if isinstance(node, list):
        return [_plain(item) for item in node]
    if not isinstance(node, dict):
        return node
    schema = {name: _plain(value) for name, value in node.items()}
    if schema.get("nullable") is True and "type" in schema:
        schema["type"] = [schema["type"], "null"]
    return schema
