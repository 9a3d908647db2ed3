import io
import os
import stat
import struct
import warnings
import zipfile

from mock_server.packages import make_zip
from tests.support import AGENT, read_tree, skill_zip
from tests.support.privileges import with_limit

GOOD = skill_zip("wx", "New.")


def with_entry(name, mode=stat.S_IFREG, method=zipfile.ZIP_STORED):
    buffer, entry = io.BytesIO(make_zip(GOOD)), zipfile.ZipInfo(name)
    entry.external_attr = mode << 16
    with warnings.catch_warnings(action="ignore"), zipfile.ZipFile(buffer, "a") as archive:
        archive.writestr(entry, "content", method)
    return buffer.getvalue()


def patched(offset, form, value):
    """Change a field of the first entry's record in the zip's directory."""
    data = bytearray(make_zip(GOOD))
    struct.pack_into(form, data, data.index(b"PK\x01\x02") + offset, value)
    return bytes(data)


def many_entries():
    data = make_zip(GOOD)
    start, end = data.index(b"PK\x01\x02"), data.index(b"PK\x05\x06")
    directory = data[start:end] * 100_001
    return (
        data[:start]
        + directory
        + struct.pack("<4s4H2LH", b"PK\x05\x06", 0, 0, 1, 1, len(directory), start, 0)
    )


def test_a_bad_package_fails_with_its_cause_and_leaves_nothing(world, tmp_path):
    packages = {
        "absolute path": with_entry(str(tmp_path / "escaped")),
        "'..'": with_entry("wx/../../../../escaped"),
        "a link": with_entry("wx/link", stat.S_IFLNK),
        "device": with_entry("wx/null", stat.S_IFCHR),
        "several top folders": with_entry("other/file"),
        "loose file": with_entry("loose"),
        "duplicate": with_entry("wx/./SKILL.md"),
        "both a file and a folder": with_entry("wx/SKILL.md/inner"),
        "other than deflate": with_entry("wx/x", method=zipfile.ZIP_BZIP2),
        "64 levels": with_entry("wx/" + "d/" * 65 + "f"),
        "File name too long": with_entry("wx/" + "n" * 300),
        "encrypted": patched(8, "<H", 1),
        "2 GiB": patched(24, "<L", 3 << 30),
        "Bad CRC": patched(24, "<L", 3),
        "100,000 entries": many_entries(),
        "not a whole zip": make_zip(GOOD)[:-30],
        "no files": make_zip({}),
    }
    world.start()
    good = world.install("wx", "Old.")
    before = read_tree(world.skills)
    causes = {
        world.mock.enqueue("install_skill", world.mock.add_skill(package, unchecked_as="wx")): cause
        for cause, package in packages.items()
    }
    new = world.mock.add_skill(GOOD)
    for change, cause in (
        *(({"target_name": name}, "empty, hidden") for name in (" ", ".", "..", ".hidden", "venv")),
        *(({"target_name": name}, "separator") for name in ("a/b", "/abs", "a\\b", "a\nb")),
        ({"target_name": ["wx"]}, "target_name"),
        ({"target_path": str(tmp_path / "escaped")}, "not inside a skills root"),
        ({"target_name": ""}, "no target_name or target_path"),
        ({"target_path": "category/wx"}, "not an absolute path"),
        ({"content_md5": "0" * 32}, "mismatch"),
        ({"skill_version": ""}, "no skill_version"),
        ({"skill_version": "ver_999"}, "skill version not found"),
    ):
        causes[world.mock.enqueue("install_skill", {**new, **change})] = cause
    causes[world.mock.enqueue("collect_skill_package")] = "no content_md5 or identifier"
    for command_id, cause in causes.items():
        assert cause in world.mock.wait_for_result(command_id).get("error_message", "it succeeded")
    assert read_tree(world.skills) == before
    assert list((world.state / "staging").iterdir()) == list(tmp_path.rglob("escaped")) == []
    assert world.listed()["wx"]["observed_hash"] == good["content_md5"]


def test_a_disk_that_fills_up_spares_the_old_version(world):
    world.start(command=[*with_limit("fsize", 200_000), *AGENT])
    world.install("wx", "Old.")
    before = read_tree(world.skills)
    for content in (os.urandom(400_000), bytes(400_000)):  # While downloading, and while unpacking.
        assert "File too large" in world.fail(
            "update_skill", world.mock.add_skill(skill_zip("wx", large=content))
        )
    assert (read_tree(world.skills), list((world.state / "staging").iterdir())) == (before, [])
