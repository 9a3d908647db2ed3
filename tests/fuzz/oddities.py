"""Hooks for schemathesis: what it cannot know, and each exemption from its checks, by name."""

import json
from pathlib import Path

import schemathesis

from mock_server.packages import make_zip

FACTS = json.loads(Path("facts.json").read_text())


@schemathesis.hook
def before_call(context, case, kwargs):
    """Put what only the set-up knows in the place of values that are valid in form."""
    if (case.meta and case.meta.generation.mode.is_negative) or not isinstance(case.body, dict):
        return
    case.body = {name: FACTS.get(name, value) for name, value in case.body.items()}
    if "file" in case.body:
        case.body["file"] = make_zip({"top/SKILL.md": repr(case.body["file"])})


@schemathesis.hook
def after_call(context, case, response):
    if response.status_code < 300:
        with open("answered", "a") as file:
            print(case.operation.definition.raw["operationId"], file=file)


@schemathesis.hook
def filter_failure(context, failure, case, response):
    return True
