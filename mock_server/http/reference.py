"""The contract as pages to read. They need no script, and nothing from outside."""

import functools
import json
from collections.abc import Iterator
from html import escape
from typing import Any

from markdown_it import MarkdownIt

from mock_server import contract
from mock_server.common import Json

NAMES = (
    "agent",
    "commands",
    "bootstrap",
    "pod-reports",
    "pod-control",
    "team",
    "skills",
    "user",
    "mock",
)
_MARKDOWN = MarkdownIt("commonmark", {"html": False}).enable("table")
_LIMITS = ("format", "minimum", "maximum", "minLength", "maxLength", "pattern", "default")


@functools.cache
def page(name: str) -> str:
    document = contract.document(name)
    title = escape(document["info"]["title"])
    links = " ".join(
        f'<a href="{other}"{" aria-current=page" if other == name else ""}>{other}</a>'
        for other in NAMES
    )
    sections = [*_operations(document), *_commands(document), *_schemas(document)]
    contents = "".join(f'<a href="#{escape(key)}">{escape(key)}</a> ' for key, _ in sections)
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<link rel="icon" href="../icon.svg">
<link rel="stylesheet" href="../page.css">
<body class="reference">
<header><h1>{title}</h1><nav><a href="..">Live page</a> {links}
<a href="../openapi/{name}.yaml">{name}.yaml</a></nav></header>
<section>{_prose(document["info"])}{_rules(document)}{_permanent_errors(document)}</section>
<section><h2>On this page</h2><nav>{contents}</nav></section>
{"".join(f'<section id="{escape(key)}">{html}</section>' for key, html in sections)}
</body></html>"""


def _operations(document: Json) -> Iterator[tuple[str, str]]:
    for path, methods in document["paths"].items():
        for method, spec in methods.items():
            parts = [
                f"<h2>{escape(spec['operationId'])}</h2>",
                f"<p><code><b>{method.upper()}</b> {escape(path)}</code></p>",
                _MARKDOWN.render(spec.get("summary", "")) + _prose(spec) + _rules(spec),
                _security(spec.get("security", document.get("security", [])), document),
            ]
            parameters = [_follow(item, document) for item in spec.get("parameters", [])]
            parts.append(_table("Parameters", [(p["name"], p["schema"], p) for p in parameters]))
            if "requestBody" in spec:
                parts.append(f"<h3>Request</h3>{_content(spec['requestBody'])}")
            parts.append("<h3>Replies</h3><dl>")
            for status, reply in spec["responses"].items():
                reply = _follow(reply, document)
                body = _content(reply) if status.startswith("2") else ""
                parts.append(f"<dt>{escape(status)}</dt><dd>{_prose(reply)}{body}</dd>")
            yield spec["operationId"], "".join(parts) + "</dl>" + _permanent_errors(spec)


def _commands(document: Json) -> Iterator[tuple[str, str]]:
    for name, command in document.get("x-commands", {}).items():
        sides = "".join(
            f"<h3>{side.title()}</h3><p>{_type(command[side])}</p>{_json(command['example'][side])}"
            for side in ("payload", "result")
        )
        yield name, f"<h2>{escape(name)}</h2>{_prose(command)}{_rules(command)}{sides}"


def _schemas(document: Json) -> Iterator[tuple[str, str]]:
    for name, schema in document.get("components", {}).get("schemas", {}).items():
        example = _json(schema["example"]) if "example" in schema else ""
        yield name, f"<h2>{escape(name)}</h2>{_prose(schema)}{_fields(schema)}{example}"


def _security(requirements: list[Json], document: Json) -> str:
    schemes = (document["components"]["securitySchemes"][n] for r in requirements for n in r)
    return "".join(
        f"<h3>Token</h3><p><code>{escape(scheme.get('name', 'Authorization: Bearer'))}</code></p>"
        + _prose(scheme)
        for scheme in schemes
    )


def _content(body: Json) -> str:
    return "".join(
        f"<p><code>{escape(kind)}</code>: {_type(media['schema'])}</p>{_fields(media['schema'])}"
        + (_json(media["example"]) if "example" in media else "")
        for kind, media in body.get("content", {}).items()
    )


def _fields(schema: Json) -> str:
    def rows(prefix: str, parent: Json) -> Iterator[tuple[str, Json, Json]]:
        for name, field in parent.get("properties", {}).items():
            about = {**field, "required": name in parent.get("required", ())}
            yield prefix + name, field, about
            yield from rows(f"{prefix}{name}.", field.get("items", field))

    return _table("", list(rows("", schema)))


def _table(title: str, rows: list[tuple[str, Json, Json]]) -> str:
    cells = "".join(
        f"<dt><code>{escape(name)}</code>{' <b>required</b>' if about.get('required') else ''}"
        f'</dt><dd><span class="muted">{_type(schema)}</span>{_prose(about)}</dd>'
        for name, schema, about in rows
    )
    return cells and f"{title and f'<h3>{title}</h3>'}<dl>{cells}</dl>"


def _type(schema: Json) -> str:
    if "$ref" in schema:
        file, _, pointer = schema["$ref"].partition("#")
        name = escape(pointer.rpartition("/")[2])
        return f'<a href="{escape(file.removesuffix(".yaml"))}#{name}">{name}</a>'
    text = " or ".join(map(_type, schema.get("oneOf", ()))) or schema.get("type", "any")
    if "items" in schema:
        text += f" of {_type(schema['items'])}"
    if isinstance(values := schema.get("additionalProperties"), dict):
        text += f" of {_type(values)}"
    notes = [f"{key} {schema[key]}" for key in _LIMITS if key in schema]
    notes += ["or null"] if schema.get("nullable") else []
    notes += [f"one of {', '.join(map(json.dumps, schema['enum']))}"] if "enum" in schema else []
    return text + escape("".join(f", {note}" for note in notes))


def _rules(spec: Json) -> str:
    items = "".join(
        f"<dt>{rule['level']}</dt><dd>{_MARKDOWN.render(rule['rule'])}"
        f'<span class="muted">Graded by {escape(", ".join(rule["cases"]))}</span></dd>'
        for rule in spec.get("x-rules", ())
    )
    return items and f"<h3>Rules</h3><dl>{items}</dl>"


def _permanent_errors(spec: Json) -> str:
    items = "".join(
        f"<li><code>{escape(t)}</code></li>" for t in spec.get("x-permanent-errors", ())
    )
    return items and f"<h3>Do not retry a 500 that says</h3><ul>{items}</ul>"


def _prose(spec: Json) -> str:
    return str(_MARKDOWN.render(spec.get("description", "")))


def _json(value: Any) -> str:
    return f"<pre>{escape(json.dumps(value, indent=2, ensure_ascii=False))}</pre>"


def _follow(node: Json, document: Json) -> Json:
    return contract.target_of(node["$ref"], document)[0] if "$ref" in node else node
