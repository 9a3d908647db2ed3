"""Seeded property tests of everything that reads what comes from outside."""

import io
import json
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import pytest
import yaml
from dotenv import dotenv_values
from hypothesis import assume, example, given, reject, settings
from hypothesis import strategies as st

from clawmanager_client import ClawManagerError, content_md5
from clawmanager_client._wire.call import Exchange
from clawmanager_client.agent import Bootstrap
from clawmanager_client.skills._archive import pack, unpack
from clawmanager_client.skills._files import fingerprint, portable_files
from clawmanager_client.skills._manifest import parse_manifest
from clawmanager_client.toolkit import EnvFile, JsonFile, YamlFile
from hermes_agent.config.channels import map_channels
from hermes_agent.config.values import why_unfit
from hermes_agent.tasks.mapping import map_task
from mock_server.packages import make_zip, read_package
from tests.mock_server.test_recordings import SCENARIOS, call_for
from tests.support import write_tree


def json_values(words):
    text = st.sampled_from(words) | st.text(max_size=6)
    leaves = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | text
    return st.recursive(
        leaves,
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(text, inner, max_size=4),
        max_leaves=8,
    )


def mutated(data, value, junk):
    """`value` with some of its parts replaced."""
    if data.draw(st.integers(0, 9)) == 9:
        return data.draw(junk)
    if isinstance(value, dict):
        return {name: mutated(data, inner, junk) for name, inner in value.items()}
    return [mutated(data, item, junk) for item in value] if isinstance(value, list) else value


@contextmanager
def scratch():
    with tempfile.TemporaryDirectory() as name:
        yield Path(name)


segments = st.text("ab.-0 _\\é天😀\xa0\udce9", min_size=1, max_size=3) | st.sampled_from(
    ["__pycache__", "Thumbs.db", "__MACOSX"]
)
paths = st.lists(segments.filter(lambda s: s not in (".", "..")), min_size=1, max_size=3).map(
    "/".join
)


@given(st.dictionaries(paths, st.binary(max_size=20), max_size=8))
@settings(max_examples=300)
def test_the_folder_the_zip_and_the_installed_copy_have_one_hash(files):
    with scratch() as folder:
        for name, content in {**files, "SKILL.md": b"x"}.items():
            with suppress(FileExistsError, IsADirectoryError, NotADirectoryError):
                write_tree(folder / "skill", {name: content})
        listing, package = portable_files(folder / "skill"), io.BytesIO()
        hashes = {fingerprint(listing), pack(listing, "top", package, int)}
        for dialect in ("recorded", "later"):
            stored = read_package(package, "skill.zip", dialect, folder)
            with stored.file.open("rb") as download:
                unpack(download, folder / dialect, int)
            hashes |= {stored.content_md5, content_md5(folder / dialect)}
        assert len(hashes) == 1


@given(
    st.lists(st.text("ab./\\\0", min_size=1, max_size=8), max_size=3, unique=True),
    st.lists(st.tuples(st.integers(0, 999), st.integers(0, 255)), max_size=3),
)
@settings(max_examples=500)
@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_any_zip_is_unpacked_inside_its_folder_or_refused(names, flips):
    data = bytearray(
        make_zip({"top/SKILL.md": "text" * 20, **{f"top/{name}": "x" for name in names}})
    )
    for position, value in flips:
        data[position % len(data)] = value
    with scratch() as folder, tempfile.TemporaryFile() as package:
        (folder / "a/b").mkdir(parents=True)
        package.write(data)
        with suppress(ClawManagerError):
            unpack(package, folder / "a/b/new", int)
        assert all(
            path.is_relative_to(folder / "a/b/new") for path in folder.rglob("*") if path.is_file()
        )


@given(
    st.sampled_from(["SKILL.md", "skill.json"]),
    st.binary()
    | st.lists(
        st.sampled_from(
            [
                "---\n",
                "name: ",
                "tags: ",
                "metadata:",
                "\n",
                " ",
                "- ",
                "[",
                "]",
                "{",
                "}",
                '"',
                "\\ud800",
                "&a ",
                "*a",
                "!!x ",
                "? ",
                "|",
                "1",
            ]
        )
    ).map(lambda parts: ("---\n" + "".join(parts) + "\n---\n").encode()),
)
@settings(max_examples=500)
def test_any_manifest_is_read_into_text_that_can_be_sent(name, content):
    manifest = parse_manifest(name, content)
    assert (
        len(
            "".join([manifest.name, manifest.description, manifest.author, *manifest.tags]).encode()
        )
        < 30_000
    )


@given(
    st.lists(
        st.sampled_from(
            [
                *("# c", "", "A=1", "export B='x y' # c", 'C="a\nOURS=no"', "OURS=old # c"),
                *("junk", 'D="x" junk', "E='never closed"),
            ]
        ),
        max_size=5,
    ),
    st.sampled_from(["\n", "\r\n"]),
    st.text(" #'\"\\$={}aé\n", max_size=8),
)
@settings(max_examples=300)
def test_env_holds_our_value_exactly_and_the_rest_as_it_was(lines, newline, value):
    with scratch() as folder:
        path = write_tree(folder, {".env": newline.join(lines)}) / ".env"
        others = {name: text for name, text in dotenv_values(path).items() if name != "OURS"}
        for wanted in ("plain" if why_unfit("OURS", value) else value, None):
            file = EnvFile(path)
            file.put(("OURS",), wanted)
            file.save()
            assert EnvFile(path).get(("OURS",)) == wanted
            assert dotenv_values(path) == (others if wanted is None else {**others, "OURS": wanted})
            assert path.read_text().count("# c") >= "".join(lines).count("# c")


words = st.sampled_from(["a", "b", "off", "x y"])
paths = st.lists(words, min_size=1, max_size=3).map(tuple)


class Styled(yaml.SafeDumper):
    """Writes each text of several lines as a block, and an object met twice as an alias."""

    def represent_text(self, text):
        tag = "tag:yaml.org,2002:" + ("merge" if text == "<<" else "str")
        return self.represent_scalar(tag, text, style="|" if "\n" in text else None)


Styled.add_representer(str, Styled.represent_text)


@st.composite
def yaml_texts(draw):
    scalars = st.none() | st.text("a\n #:🙂", max_size=5) | st.lists(words, max_size=2)
    sections = []
    for _ in range(draw(st.integers(1, 5))):
        values = scalars | st.sampled_from(sections) if sections else scalars
        section = draw(st.dictionaries(words, values, max_size=3))
        if sections and draw(st.booleans()):
            section["<<"] = draw(st.sampled_from(sections))
        sections.append(section)
    text = yaml.dump(
        sections[-1],
        Dumper=Styled,
        default_flow_style=draw(st.sampled_from([False, False, None, True])),
        indent=draw(st.sampled_from([2, 4])),
        explicit_start=draw(st.booleans()),
        allow_unicode=True,
    )
    text = draw(st.sampled_from([text, text.rstrip("\n"), f"{text}# Last\n", f"{text}...\n"]))
    return f"# First\n{text}".replace("\n", draw(st.sampled_from(["\n", "\r\n"])))


def leaves(value, key=()):
    if isinstance(value, dict):
        return {
            k: v for name, inner in value.items() for k, v in leaves(inner, (*key, name)).items()
        }
    return {} if value is None else {key: value}


@given(yaml_texts(), st.lists(st.tuples(paths, st.none() | st.text(max_size=8)), max_size=3))
@example("b: ''\n...\n# First\n", [(("b",), None)])
@settings(max_examples=500)
def test_a_yaml_edit_always_succeeds_and_changes_nothing_else(text, edits):
    try:
        expected = leaves(yaml.safe_load(text))
    except yaml.YAMLError:
        reject()
    with scratch() as folder:
        file = YamlFile(write_tree(folder, {"config.yaml": text}) / "config.yaml")
        for key, value in edits:
            if not any(key[:depth] in expected for depth in range(1, len(key))):
                file.put(key, value)
                expected = {k: v for k, v in expected.items() if k[: len(key)] != key}
                expected |= leaves(value, key)
        file.save()
        assert leaves(yaml.safe_load(file.path.read_bytes())) == expected
        assert ("# First" in file.text, "# Last" in file.text) == (True, "# Last" in text)


@given(yaml_texts(), words, st.booleans())
@settings(max_examples=300)
def test_an_item_can_join_or_leave_any_list(text, name, is_member):
    with scratch() as folder, suppress(yaml.YAMLError):
        assume(not isinstance((yaml.safe_load(text) or {}).get(name), dict))
        file = YamlFile(write_tree(folder, {"config.yaml": text}) / "config.yaml")
        file.put((name, "[]", "a"), is_member or None)
        file.save()
        assert YamlFile(file.path).get((name, "[]", "a")) == (is_member or None)


CHANNEL = {
    "enabled": True,
    "botToken": "t",
    "appToken": "t",
    "accounts": {"a": {"appId": "i", "appSecret": "s", "allowFrom": ["x"]}},
    "defaultAccount": "a",
    "dmPolicy": "open",
    "groupPolicy": "allowlist",
    "channels": {"C1": {"allow": True}},
}
TASK = {
    "name": "n",
    "schedule": {"kind": "cron", "expr": "* * * * *", "everyMs": 1, "at": "2030-01-01"},
    "payload": {"message": "m"},
    "delivery": {"mode": "announce", "channel": "slack"},
}


@given(st.data())
@settings(max_examples=300)
def test_any_bootstrap_is_read_and_mapped_without_an_exception(data):
    junk = json_values(["every", "at", "*", "items", "key", "0001-01-01T00:00+01:00"])
    payloads = {
        "CLAWMANAGER_HERMES_CHANNELS_JSON": dict.fromkeys(("slack", "feishu"), CHANNEL),
        "CLAWMANAGER_HERMES_SCHEDULED_TASKS_JSON": {
            "items": [{"key": "k", "content": {"config": TASK}}]
        },
        "CLAWMANAGER_HERMES_BOOTSTRAP_MANIFEST_JSON": {
            "resources": [{"type": "skill", "key": "k"}]
        },
        "CLAWMANAGER_LLM_MODEL": ["auto", {"id": "b"}],
    }
    env = {name: json.dumps(mutated(data, value, junk)) for name, value in payloads.items()}
    bootstrap = Bootstrap.from_env(
        {**env, "CLAWMANAGER_LLM_BASE_URL": "http://h", "OPENAI_API_KEY": "k"}
    )
    assert all(problem.startswith("CLAWMANAGER_") for problem in bootstrap.problems)
    assert map_channels(bootstrap.channels).keys() == bootstrap.channels.keys()
    assert all(
        map_task(task).status in ("applied", "stored", "warning", "error")
        for task in bootstrap.scheduled_tasks
    )


STEPS = [
    step
    for scenario in SCENARIOS
    for step in scenario["steps"]
    if "json" in step.get("response", {})
]


@given(st.data(), st.sampled_from(STEPS))
@settings(max_examples=1000)
def test_whatever_the_reply_the_client_raises_only_its_own_errors(data, step):
    text = json.dumps(step["response"]["json"]).replace("<time>", "2030-01-01T00:00:00Z")
    recorded = json.loads(text.replace('"<int>"', "1").replace('"<command_id>"', "1"))
    body = json.dumps(mutated(data, recorded, json_values(["data", "error", "\ud800"]))).encode()
    body = data.draw(st.sampled_from([body, body, body[: len(body) // 2], b"\xff" + body]))
    status = data.draw(st.just(step["response"]["status"]) | st.integers(100, 599))
    header = data.draw(
        st.binary(max_size=8) | st.just(b"Fri, 31 Dec 9999 23:59:59 -2359") | st.just(b"9" * 5000)
    )
    headers = [(name, header) for name in (b"Retry-After", b"Content-Length", b"Location")]
    exchange = Exchange(call_for(step["request"]["path"]), "http://127.0.0.1", {}, ())
    try:
        exchange.begin(httpx.Response(status, headers=headers))
        exchange.feed(body)
        exchange.result()
    except ClawManagerError as error:
        outcome = error.status, str(error).isprintable()
    else:
        outcome = status, 200 <= status < 300
    assert outcome == (status, True)


NAMES = st.sampled_from("abc")
SECTIONS = st.recursive(
    st.integers() | st.text(max_size=5) | st.lists(st.floats(allow_nan=False), max_size=2),
    lambda inner: st.dictionaries(NAMES, inner),
)


@settings(max_examples=500, derandomize=True, deadline=None)
@given(
    st.dictionaries(NAMES, SECTIONS),
    st.sampled_from([None, 0, 2]),
    st.booleans(),
    st.lists(st.tuples(st.lists(NAMES, min_size=1, max_size=3), st.none() | SECTIONS), max_size=5),
)
def test_an_edited_json_file_holds_the_edited_data(data, indent, json5, edits):
    text = json.dumps(data, indent=indent)
    if json5:
        text = text.replace("\n", " // mine }\n")
    file = JsonFile(Path("/nowhere/a.json"), json5=json5)
    file.text = text
    for key, value in edits:
        with suppress(ClawManagerError):
            file.put(tuple(key), value)
    wanted, file.text = file.get(()), file.text
    assert file.get(()) == wanted
