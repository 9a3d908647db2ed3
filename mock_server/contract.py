"""The OpenAPI files at run time: which operation a request is, and whether it keeps the rules."""

import functools
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jsonschema_rs
import yaml

from mock_server.common import Json

_PACKAGED = Path(__file__).with_name("openapi")
FOLDER = _PACKAGED if _PACKAGED.is_dir() else Path(__file__).parents[1] / "openapi"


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

    def request_breaches(self, body: Any) -> list[str]:
        return self._breaches(self.request_schema, body)

    def reply_breaches(self, status: int, body: Any) -> list[str]:
        reply = self.spec["responses"].get(str(status))
        if reply is None:
            return [f"status {status} is not in the contract"]
        return self._breaches(_json_schema(reply), body)

    def _breaches(self, schema: Json | None, body: Any) -> list[str]:
        if schema is None:
            return []
        if id(schema) not in self._validators:
            validator = jsonschema_rs.Draft4Validator(_plain(schema), validate_formats=True)
            self._validators[id(schema)] = validator
        try:
            errors = list(self._validators[id(schema)].iter_errors(body))[:5]
        except ValueError as error:
            return [f"the body: {error}"]
        return [
            f"{'.'.join(map(str, error.instance_path)) or 'the body'}: {_explain(error)}"
            for error in errors
        ]


def _explain(error: jsonschema_rs.ValidationError) -> str:
    if isinstance(error.kind, jsonschema_rs.ValidationErrorKind.Enum):  # It would name only two.
        choices = ", ".join(map(str, error.kind.options))
        return f"{error.message.partition(' is not one of ')[0][:200]} is not one of {choices}"
    return error.message[:200]


@functools.cache
def operations(name: str) -> dict[str, Operation]:
    """The operations of `openapi/<name>.yaml`, by id."""
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    document = yaml.load((FOLDER / f"{name}.yaml").read_bytes(), loader)
    return {
        spec["operationId"]: Operation(spec["operationId"], method.upper(), path, spec)
        for path, methods in _resolved(document["paths"], document).items()
        for method, spec in methods.items()
    }


def _json_schema(body: Json) -> Json | None:
    schema: Json | None = body.get("content", {}).get("application/json", {}).get("schema")
    return schema


def _resolved(node: Any, document: Json) -> Any:
    if isinstance(node, list):
        return [_resolved(item, document) for item in node]
    if not isinstance(node, dict):
        return node
    if "$ref" in node:
        target = functools.reduce(dict.__getitem__, node["$ref"].split("/")[1:], document)
        return _resolved(target, document)
    return {name: _resolved(value, document) for name, value in node.items()}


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
