"""Reads one commit of a git repository into a tree. Nothing is checked out."""

import os
import re
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from clawmanager_client._base.deadline import Deadline
from clawmanager_client.skills._archive import check_limits
from clawmanager_client.skills._model import SkillError
from clawmanager_client.skills._sources.address import GIT_PROTOCOLS, Address
from clawmanager_client.skills._sources.archives import read_tar
from clawmanager_client.skills._sources.tree import Blobs, Tree

_OURS = ("CLAWMANAGER_", "MINIO_", "GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")


class _GitFailed(SkillError):
    pass


def read_repository(address: Address, scratch: Path, deadline: Deadline) -> tuple[Tree, str]:
    """Also returns the path that the address points at."""
    git = _Git(scratch / "repository", deadline)
    ref, path = address.ref, address.path
    if address.ref_and_path:
        ref, path = git.split(address.location, address.ref_and_path)
    commit, tree = git.fetch(address.location, ref), Tree(address.stem)
    with git.output("archive", "--format=tar", commit) as archive:
        read_tar(archive, tree, Blobs(scratch), deadline.check)
    tree.mark_submodules(every_empty_folder=True)
    return tree, path


class _Git:
    def __init__(self, folder: Path, deadline: Deadline) -> None:
        self._folder = folder
        self._deadline = deadline
        (folder / "info").mkdir(parents=True)
        self._text("init", "--quiet", "--bare", "--template=")
        # The archive is to hold what a checkout would, and to run no filter of the user's.
        (folder / "info/attributes").write_text("* -export-ignore -export-subst -filter\n")

    def split(self, location: str, ref_and_path: str) -> tuple[str, str]:
        ref = ref_and_path.partition("/")[0]
        if ref != ref_and_path:
            listing = self._text("ls-remote", "--heads", "--tags", "--", location)
            names = re.findall(r"\trefs/(?:heads|tags)/(.+)", listing)
            fitting = (name for name in names if f"{ref_and_path}/".startswith(f"{name}/"))
            ref = max(fitting, key=len, default=ref)
        return ref, ref_and_path.removeprefix(ref).lstrip("/")

    def fetch(self, location: str, ref: str) -> str:
        try:
            self._text("fetch", "--quiet", "--depth=1", "--", location, ref)
        except _GitFailed:
            if not re.fullmatch(r"[0-9a-fA-F]{4,64}", ref):
                raise
        else:
            return "FETCH_HEAD"
        # No server gives a commit by a short hash, so it is looked up in the whole history.
        self._text("fetch", "--quiet", "--tags", "--", location, "refs/heads/*:refs/heads/*")
        try:
            return self._text("rev-parse", "--verify", f"{ref}^{{commit}}").strip()
        except _GitFailed:
            raise SkillError(f"it has no branch, tag or single commit {ref!r}") from None

    def _text(self, *arguments: str) -> str:
        with self.output(*arguments) as output:
            return os.fsdecode(output.read())

    @contextmanager
    def output(self, *arguments: str) -> Iterator[IO[bytes]]:
        with (
            tempfile.TemporaryFile(dir=self._folder) as output,
            tempfile.TemporaryFile(dir=self._folder) as errors,
        ):
            if self._run(arguments, output, errors):
                errors.seek(0)
                lines = os.fsdecode(errors.read(4096)).strip().splitlines() or ["it gave no reason"]
                raise _GitFailed(f"git failed: {lines[0][:300]}")
            output.seek(0)
            yield output

    def _run(self, arguments: tuple[str, ...], output: IO[bytes], errors: IO[bytes]) -> int:
        env = {name: value for name, value in os.environ.items() if not name.startswith(_OURS)}
        env.update(GIT_TERMINAL_PROMPT="0", GIT_ALLOW_PROTOCOL=":".join(GIT_PROTOCOLS))
        try:
            git = subprocess.Popen(
                ["git", "-c", "gc.auto=0", *arguments],
                cwd=self._folder,
                env={**env, "GIT_DIR": "."},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=errors,
                start_new_session=True,
            )
        except FileNotFoundError:
            raise SkillError("git is not installed") from None
        try:
            while git.poll() is None:
                check_limits(0, os.fstat(output.fileno()).st_size, 0)
                self._deadline.sleep(0.02, "waiting for git")
        except BaseException:
            with suppress(ProcessLookupError):
                os.killpg(git.pid, signal.SIGKILL)
            git.wait()
            raise
        return git.returncode
