"""Reads, hashes and rebuilds skill zips as the real server does.

It shares no code with the client's fingerprint, so that each checks the other.
"""

import hashlib
import io
import os
import posixpath
import re
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from mock_server.common import Refusal
from mock_server.dialects import RULES, Dialect


@dataclass(frozen=True)
class Package:
    top: str
    content_md5: str
    file: Path
    archive_hash: str


def make_zip(entries: Mapping[str, str | bytes]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in entries.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def read_package(source: IO[bytes], filename: str, dialect: Dialect, store: Path) -> Package:
    if not filename.strip().lower().endswith(".zip"):
        raise Refusal(500, "only .zip skill archives are supported")
    try:
        archive = zipfile.ZipFile(source)
    except (zipfile.BadZipFile, ValueError, OSError, NotImplementedError):
        raise Refusal(500, "failed to read zip archive: zip: not a valid zip file") from None
    needs_skill_md = RULES[dialect].needs_skill_md
    top, files = _skill_files(_entries(archive, needs_skill_md), filename, needs_skill_md)
    try:
        return Package(top, _hash(archive, files), *_rebuild(archive, top, files, store))
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError):
        raise Refusal(500, "failed to open zip entry: zip: checksum error") from None


def package_of_folder(top: str, files: Mapping[str, bytes], store: Path) -> Package:
    """The server's own zip of a skill that it has read from disk. `top` may have a category."""
    archive = zipfile.ZipFile(io.BytesIO(make_zip(files)))
    entries = {info.filename: info for info in archive.infolist()}
    return Package(top, _hash(archive, entries), *_rebuild(archive, top, entries, store))


def _entries(archive: zipfile.ZipFile, tidy: bool) -> dict[str, zipfile.ZipInfo]:
    entries = {}
    for info in archive.infolist():
        name = info.orig_filename
        if not info.flag_bits & 0x800:
            name = name.encode("cp437").decode(errors="replace")
        if tidy:
            name = name.replace("\\", "/")
        if name.endswith("/"):
            continue
        name = posixpath.normpath(name.strip())
        base = posixpath.basename(name)
        litter = name.startswith("__MACOSX/") or base in (".DS_Store", "Thumbs.db")
        if name in (".", "..") or name.startswith("../"):
            continue
        if tidy and (litter or base.startswith("._")):
            continue
        if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise Refusal(500, "failed to open zip entry: zip: unsupported compression algorithm")
        entries[name] = info
    return entries


def _skill_files(
    entries: dict[str, zipfile.ZipInfo], filename: str, needs_skill_md: bool
) -> tuple[str, dict[str, zipfile.ZipInfo]]:
    def has_manifest(files: Mapping[str, object]) -> bool:
        return any(name.lower() == "skill.md" for name in files)

    if needs_skill_md and has_manifest(entries):
        name = posixpath.basename(filename.strip().replace("\\", "/"))[:-4]
        return name if re.search("[A-Za-z0-9]", name) else "skill", entries
    tops: dict[str, dict[str, zipfile.ZipInfo]] = {}
    for name, info in entries.items():
        top, _, rest = name.partition("/")
        if not rest:
            rule = "one or more top-level directories"
            if needs_skill_md:
                rule = "SKILL.md at the root or top-level skill directories"
            raise Refusal(500, f"archive must contain {rule}; found loose file {name}")
        tops.setdefault(top, {})[rest] = info
    for top, files in tops.items():
        if needs_skill_md and not has_manifest(files):
            raise Refusal(500, f"skill directory {top} must contain SKILL.md")
    if len(tops) != 1:
        raise Refusal(500, "agent skill package must contain exactly one skill directory")
    return tops.popitem()


def _hash(archive: zipfile.ZipFile, files: dict[str, zipfile.ZipInfo]) -> str:
    listed: dict[str, zipfile.ZipInfo | None] = {}
    for name, info in files.items():
        parts = posixpath.normpath(name.strip()).split("/")
        if not any(part.startswith(".") for part in parts):
            listed.update({"/".join(parts[:depth]): None for depth in range(1, len(parts))})
            listed["/".join(parts)] = info
    digest = hashlib.md5(usedforsecurity=False)
    for name, file in sorted(listed.items(), key=lambda item: item[0].encode()):
        digest.update(f"{name}\n{'file' if file else 'dir'}\n".encode())
        if file:
            with archive.open(file) as content:
                while chunk := content.read(1 << 20):
                    digest.update(chunk)
            digest.update(b"\n")
    return digest.hexdigest()


def _rebuild(
    archive: zipfile.ZipFile, top: str, files: dict[str, zipfile.ZipInfo], store: Path
) -> tuple[Path, str]:
    """Sorted and deflated, with no folder entries, modes or dates."""
    descriptor, path = tempfile.mkstemp(dir=store)
    try:
        with open(descriptor, "w+b") as file:
            with zipfile.ZipFile(file, "w") as rebuilt:
                for name in sorted(files):
                    info = zipfile.ZipInfo(f"{top}/{name}", (1980, 0, 0, 0, 0, 0))
                    info.compress_type, info.create_system = zipfile.ZIP_DEFLATED, 0
                    with archive.open(files[name]) as source, rebuilt.open(info, "w") as target:
                        shutil.copyfileobj(source, target, 1 << 20)
                    info.external_attr = 0
            file.seek(0)
            return Path(path), hashlib.file_digest(file, "sha256").hexdigest()
    except BaseException:
        os.unlink(path)
        raise
