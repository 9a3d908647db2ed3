"""We call a skill fine only if Hermes lists it and can open it."""

import json

from tests.support import cli, write_tree
from tests.support.real_hermes import ask, is_the_pinned_one, quieten

FINE = {
    "plain": "name: plain\ndescription: A",
    "folded": "name: folded\ndescription: >\n  A\n  B",
    "spaces": "name: With Spaces\ndescription: A",
    "chinese": "name: 天气\ndescription: A",
    "nameless": "description: A",
    "linux": "name: linux\ndescription: A\nplatforms: [Linux, macos]",
    "unknown": "name: unknown\ndescription: A\nenvironments: [mars]",
    "standard": "name: standard\ndescription: A\nmetadata: {version: '2.1', author: Ann}",
    "odd-metadata": "name: odd-metadata\ndescription: A\nmetadata: [1]\ntags: 5",
    "prefixed": "name: 'team:prefixed'\ndescription: A\nsetup: 1\nupdated: 2026-01-01",
    "odd-needs": "name: odd-needs\ndescription: A\nrequired_environment_variables: 5",
}
UNUSABLE = {
    "number": "name: 2048\ndescription: A",
    "flag": "name: no\ndescription: A",
    "empty": "name:\ndescription: A",
    "date": "name: date\ndescription: 2026-01-01",
    "colon": "name: 'My team: notes'\ndescription: A",
    "odd-hermes": "name: odd-hermes\ndescription: A\nmetadata: {hermes: yes}",
    "dated": "name: dated\ndescription: A\nmetadata: {updated: 2026-01-01}",
    "needs": "name: needs\ndescription: A\nprerequisites: {commands: 5}",
    "climbs": "name: ../climbs\ndescription: A",
    "long": f"name: {'n' * 65}\ndescription: A",
    "mac": "name: mac\ndescription: A\nplatforms: [macos]",
    "all": "name: all\ndescription: A\nplatforms: all",
    "comma": "name: comma\ndescription: A\nplatforms: linux, macos",
    "board": "name: board\ndescription: A\nenvironments: kanban",
    "twin-a": "name: twin\ndescription: A",
    "twin-b": "name: twin\ndescription: A",
    "shadowed": "name: shadowed\ndescription: A",
}
MISREAD = {
    "blank-first": "\n---\nname: a1\ndescription: A\n---\nText.\n",
    "dots": "---\nname: a2\ndescription: A\n...\nText.\n",
    "no-line-end": "---\nname: a3\ndescription: A\n---",
    "far": f"---\nname: a4\ndescription: {'A' * 4000}\n---\nText.\n",
    "late-byte": b"---\nname: a5\ndescription: A\n---\n" + b"x" * 300_000 + b"\xe9",
}
USABLE = """
from tools.skills_tool import skill_view, skills_list
views = [json.loads(skill_view(s["name"])) for s in json.loads(skills_list())["skills"]]
answer = {view["path"].split("/")[0]: view["name"] for view in views if view["success"]}
"""


def test_our_verdict_is_hermess(tmp_path):
    texts = {name: f"---\n{text}\n---\nText.\n" for name, text in (FINE | UNUSABLE).items()}
    texts |= {"windows": "\ufeff---\r\nname: windows\r\ndescription: A\r\n---\r\nText."} | MISREAD
    write_tree(tmp_path / "skills", {f"{name}/SKILL.md": text for name, text in texts.items()})
    write_tree(tmp_path / "skills", {"plain/shadowed.md": "A page."})
    quieten(tmp_path)
    listing, usable = (
        json.loads(cli(tmp_path, "skills", "list", "--json").stdout),
        ask(tmp_path, USABLE),
    )
    assert listing["problems"].keys() == {*UNUSABLE, *MISREAD}
    since_0_22 = () if is_the_pinned_one() else ("needs", "twin-a", "twin-b", "shadowed")
    assert usable.keys() - MISREAD.keys() == {*FINE, "windows", *since_0_22}
    standard = next(skill for skill in listing["skills"] if skill["name"] == "standard")
    assert (standard["version"], standard["author"]) == ("2.1", "Ann")
