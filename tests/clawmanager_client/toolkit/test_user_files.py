import pytest

from clawmanager_client.toolkit import FileError, JsonFile, UserFile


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
