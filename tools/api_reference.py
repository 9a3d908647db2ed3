"""Writes docs/api.md from the docstrings. With --check, it fails if that page is out of date."""

import ast
import importlib
import inspect
import re
import sys
import textwrap
from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

PAGE = Path(__file__).parents[1] / "docs/api.md"
PACKAGES = (
    "clawmanager_client",
    "clawmanager_client.agent",
    "clawmanager_client.cli",
    "clawmanager_client.toolkit",
    "clawmanager_client.pod",
    "clawmanager_client.team",
    "mock_server",
)
_INTRODUCTION = """\
# API reference

Every public Python name. `./dev generate` writes this page from the docstrings, so edit those.

The types in `clawmanager_client.models` are generated from [the contract](../openapi), which \
describes each field.
"""
_MODULE_PREFIX = re.compile(
    r"\b(?:clawmanager_client|mock_server|collections|pathlib|typing)[\w.]*\."
)


def page() -> Iterator[str]:
    yield _INTRODUCTION
    yield "".join(f"- [`{name}`](#{name.replace('.', '')})\n" for name in PACKAGES)
    for package in PACKAGES:
        module = importlib.import_module(package)
        yield f"## {package}\n\n{_docstring(module, package)}\n"
        for name in module.__all__:
            if callable(value := getattr(module, name)):
                yield from _entry(name, value)


def _entry(name: str, value: Any) -> Iterator[str]:
    yield f"### {name}\n\n```python\n{_declaration(name, value)}\n```\n"
    yield f"{_docstring(value, name)}\n"
    if inspect.isclass(value) and (members := "".join(_members(value))):
        yield members


def _declaration(name: str, value: Any) -> str:
    if inspect.isclass(value) and issubclass(value, Exception):
        return f"class {name}({value.__bases__[0].__name__})"
    signature = _signature(value)
    if inspect.isclass(value):
        signature = signature.replace(return_annotation=signature.empty)
    text = f"{name}{_format(signature)}"
    if len(text) <= 100:
        return text
    lines = [_format(parameter) for parameter in signature.parameters.values()]
    kinds = [parameter.kind for parameter in signature.parameters.values()]
    if inspect.Parameter.KEYWORD_ONLY in kinds:
        lines.insert(kinds.index(inspect.Parameter.KEYWORD_ONLY), "*")
    returns = _format(signature.replace(parameters=[])).removeprefix("(")
    return f"{name}(\n" + "".join(f"    {line},\n" for line in lines) + returns


def _members(owner: type) -> Iterator[str]:
    """Those of its private base classes too, since a reader cannot look them up."""
    bases = [b for b in owner.__mro__ if b is owner or b.__name__ not in _public_names()]
    bases = [base for base in bases if base.__module__.startswith(PACKAGES)]
    described = {name: text for base in bases[::-1] for name, text in _attributes(base)}
    names = [name for base in bases for name in (*inspect.get_annotations(base), *vars(base))]
    for name in dict.fromkeys(name for name in names if not name.startswith("_")):
        member = inspect.getattr_static(owner, name, None)
        label, full_name = name, f"{owner.__name__}.{name}"
        if name in described:
            text = described[name]
        elif isinstance(member, property | cached_property):
            text = _docstring(member, full_name)
        else:
            method = getattr(owner, name) if inspect.isroutine(member) else None
            text = _docstring(method, full_name)
            label = "await " * inspect.iscoroutinefunction(method) + name
            label += _format(_signature(method))
        yield f"- `{label}`: {textwrap.indent(text, '  ').lstrip()}\n"


def _attributes(owner: type) -> Iterator[tuple[str, str]]:
    """Python drops the docstring of an attribute, so it is read from the source."""
    (definition,) = ast.parse(textwrap.dedent(inspect.getsource(owner))).body
    assert isinstance(definition, ast.ClassDef)
    for statement, following in pairwise(definition.body):
        match statement, following:
            case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(ast.Constant(str(text))):
                yield name, _unwrap(inspect.cleandoc(text))


def _public_names() -> set[str]:
    return {name for package in PACKAGES for name in importlib.import_module(package).__all__}


def _signature(value: Any) -> inspect.Signature:
    signature = inspect.signature(value)
    parameters = [p for p in signature.parameters.values() if p.name != "self" and p.name[0] != "_"]
    return signature.replace(parameters=parameters)


def _format(value: inspect.Signature | inspect.Parameter) -> str:
    """Without what varies between runs, or between versions of Python."""
    text = re.sub(r"<Signals\.(\w+): \d+>", r"\1", str(value))
    text = re.sub(r"(?<== )(<function \S+ at 0x\w+>|<[^>]*>|frozenset\(\{.*?\}\))", "...", text)
    text = re.sub(r"ForwardRef\('([^']*)'\)", r"\1", text)
    text = re.sub(r"(: |-> |\[|, (?='[A-Z]))'([A-Z][^']*|httpx[^']*)'", r"\1\2", text)
    text = text.replace(repr(importlib.import_module(PACKAGES[0]).__version__), "__version__")
    text = _MODULE_PREFIX.sub("", text).replace("~", "").replace("NoneType", "None")
    return re.sub(r"-> Call\[(.*)\]$", r"-> \1", text)  # A client's method makes the call.


def _docstring(value: object, name: str) -> str:
    text = value is not None and inspect.getdoc(value)
    if not text or text.startswith(f"{name}("):  # A dataclass makes one up from its fields.
        sys.exit(f"{name} needs a docstring")
    return _unwrap(text)


def _unwrap(text: str) -> str:
    return re.sub(r"(?<=\S)\n(?=\S)", " ", text)


if __name__ == "__main__":
    content = "\n".join(page())
    if "--check" not in sys.argv:
        PAGE.write_text(content)
    elif PAGE.read_text() != content:
        sys.exit("docs/api.md is out of date; run ./dev generate")
