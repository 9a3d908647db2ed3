"""The contract has to be enough for an agent in any language."""

import re
from fnmatch import fnmatchcase

import httpx
import pytest

from mock_server import contract
from mock_server.grader.command import CASES
from mock_server.http.reference import NAMES
from tests.support import skill_zip

COMMANDS = contract.document("commands")["x-commands"]


def mappings(node):
    if isinstance(node, dict):
        yield node
    for child in (
        node.values() if isinstance(node, dict) else node if isinstance(node, list) else ()
    ):
        yield from mappings(child)


def test_every_case_of_the_grader_has_its_rule_and_every_rule_its_cases():
    holders = (node for name in NAMES for node in mappings(contract.document(name)))
    rules = [rule for holder in holders for rule in holder.get("x-rules", ())]
    graded = []
    for rule in rules:
        for pattern in rule["cases"]:
            cases = [case for case in CASES if fnmatchcase(case.name, pattern)]
            assert {case.level for case in cases} == {rule["level"]}, pattern
            graded += [case.name for case in cases]
    assert sorted(graded) == sorted(case.name for case in CASES)


@pytest.mark.parametrize("file", sorted(contract.FOLDER.glob("*.yaml")), ids=lambda f: f.stem)
def test_any_generator_can_read_it(file):
    assert "<<" not in file.read_text()
    for node in mappings(contract.document(file.stem)):
        if node.get("type") == "object":
            assert node.keys() & {"properties", "additionalProperties"}, node


def test_every_command_has_schemas_that_its_example_keeps():
    listed = contract.document("agent")["components"]["schemas"]["Command"]["properties"]
    assert set(re.findall(r"`(\w+)`", listed["command_type"]["description"])) == COMMANDS.keys()
    for name, command in COMMANDS.items():
        for side, example in command["example"].items():
            assert contract.command_breaches(name, side, example) == [], name
    assert contract.command_breaches("health_check", "result", {"health": "ok"})


@pytest.mark.clawmanager(dialect="2026-07")
def test_the_payloads_that_the_mock_sends_keep_their_schemas(clawmanager, client):
    skill_id = clawmanager.operate("upload_skill", zip=skill_zip("wx"))["skill_id"]
    for action in ("attach_skill", "detach_skill"):
        clawmanager.operate(action, skill_id=skill_id)
    clawmanager.operate("publish_revision", content={})
    client.report_inventory([{"identifier": "notes", "content_md5": "0" * 32}], mode="incremental")
    commands = clawmanager.inspect()["commands"]
    assert [
        contract.command_breaches(c["command_type"], "payload", c["payload"]) for c in commands
    ] == [[]] * 4


def test_the_reference_has_every_file_and_no_broken_link(clawmanager):
    assert set(NAMES) == {file.stem for file in contract.FOLDER.glob("*.yaml")}
    pages = {name: httpx.get(f"{clawmanager.url}/reference/{name}").text for name in NAMES}
    for name, text in pages.items():
        assert not re.findall(r'(?:href|src)="\w*:?//', text)
        for other, anchor in re.findall(r'href="([\w-]*)#([^"]+)"', text):
            assert f'id="{anchor}"' in pages[other or name]
    assert "Graded by metrics/cadence" in pages["agent"]
    assert httpx.get(f"{clawmanager.url}/openapi/content-md5-vectors.json").json()["cases"]
