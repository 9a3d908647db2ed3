import dotenv
import pytest

from clawmanager_client.agent import Bootstrap
from clawmanager_client.toolkit import EnvFile, FileError, JsonFile, ManagedKeys, UserFile, YamlFile


def test_json_is_written_back_as_it_was_saved(tmp_path):
    real, link = tmp_path / "real.json", tmp_path / "link.json"
    real.write_bytes('\ufeff{\r\n\t"z": "深色",\r\n\t"a": 1\r\n}\r\n'.encode())
    real.chmod(0o640)
    link.symlink_to(real)
    file = JsonFile(link)
    file.put(("a",), 2)
    file.save()
    assert real.read_bytes() == '\ufeff{\r\n\t"z": "深色",\r\n\t"a": 2\r\n}\r\n'.encode()
    assert (link.is_symlink(), real.stat().st_mode & 0o777) == (True, 0o640)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'{\n// a comment\n"a": 1}', r"is not plain JSON \(line 2\)"),
        (b"[]", "is not a JSON object"),
        ("{}".encode("utf-16"), "is not UTF-8"),
    ],
)
def test_json_that_cannot_be_edited_is_refused_with_the_cause(tmp_path, content, cause):
    (tmp_path / "a.json").write_bytes(content)
    with pytest.raises(FileError, match=f"a.json was left as it is, since it {cause}"):
        JsonFile(tmp_path / "a.json")


def test_a_write_by_someone_else_is_not_lost(tmp_path):
    file = UserFile(tmp_path / "notes")
    file.text = "ours"
    file.path.write_text("theirs")
    with pytest.raises(FileError, match="changed by someone else"):
        file.save()
    assert file.path.read_text() == "theirs"


JSON5 = """\
// Mine.
{
  gateway: {mode: 'local', port: 0x10,},  // Not "that" one.
  /* old: 1, */ "url": 'http://x/\\u00e9',
  gone: [.5, +1],
  name: "a" // The last.
}
"""


def test_json5_keeps_its_comments(tmp_path):
    (path := tmp_path / "a.json").write_text(JSON5)
    file = JsonFile(path, json5=True)
    assert (file.get("url"), file.get(("gateway", "port"))) == ("http://x/é", 16)
    for key, value in ((("gateway", "port"), 1), ("gone", None), (("llm", "url"), "u")):
        file.put(key, value)
    file.save()
    assert path.read_text() == (
        JSON5.replace("0x10", "1")
        .replace("  gone: [.5, +1],\n", "")
        .replace('"a" // The last.', '"a", // The last.\n  "llm": {\n    "url": "u"\n  }')
    )


@pytest.mark.parametrize(
    "text", ["{a: 1,,}", "{a 1}", "{a: b}", "{a: 'b}", "{} x", "{a: [1", "{/* "]
)
def test_broken_json5_is_refused_with_its_line(tmp_path, text):
    (tmp_path / "a.json").write_text(f"\n{text}")
    with pytest.raises(FileError, match=r"is not JSON5 \(line 2\)"):
        JsonFile(tmp_path / "a.json", json5=True)


@pytest.mark.parametrize("kind", [JsonFile, YamlFile, EnvFile])
def test_one_name_is_a_key(tmp_path, kind):
    file = kind(tmp_path / "file")
    file.put("model", "auto")
    ManagedKeys(tmp_path, Bootstrap()).apply(file, {"url": "u"})
    saved = kind(tmp_path / "file")
    assert (saved.get(("model",)), saved.get("model"), saved.get(("url",))) == ("auto", "auto", "u")


@pytest.mark.parametrize("bare", ["A", "A\n", "export A # x=y\n", "A#x\r\nB=2\n"])
def test_a_name_with_no_value_is_unset_until_it_is_put(tmp_path, bare):
    (path := tmp_path / ".env").write_text(f"A=1\n{bare}")
    file = EnvFile(path)
    assert file.get("A") is None
    file.put("A", "ours")
    file.save()
    assert dotenv.dotenv_values(path)["A"] == "ours"
