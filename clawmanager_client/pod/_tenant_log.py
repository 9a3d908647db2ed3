"""Passes a tenant's output on to the pod's, with its instance named in every line."""

import asyncio
import json
import os
import sys
from collections.abc import Mapping
from contextlib import suppress

from clawmanager_client._base.json_size import too_deep
from clawmanager_client._base.text import longest_first, mask_secrets, one_line, secrets_in

_LONGEST_LINE = 16 << 10
_PIPE_BYTES = 64 << 10


class TenantLog:
    def __init__(self, instance_id: int, variables: Mapping[str, str], *, as_json: bool) -> None:
        """The secrets in `variables` are masked. Hermes prints a bot's token if that is refused."""
        self._secrets = longest_first(secrets_in([variables, *map(_as_json, variables.values())]))
        self._instance_id = instance_id
        self._as_json = as_json
        self._unfinished = b""
        self._reader, self.writer = os.pipe()
        os.set_blocking(self._reader, False)
        asyncio.get_running_loop().add_reader(self._reader, self._pass_on)

    def close(self) -> None:
        """Call it once the tenant's processes have ended."""
        asyncio.get_running_loop().remove_reader(self._reader)
        self._pass_on(_PIPE_BYTES)
        self._write([self._unfinished])
        os.close(self._reader)
        os.close(self.writer)

    def _pass_on(self, most_bytes: int = _LONGEST_LINE) -> None:
        """A little at a time, so that a flood of short lines cannot hold up the heartbeat."""
        with suppress(BlockingIOError):
            text = self._unfinished + os.read(self._reader, most_bytes)
            *lines, self._unfinished = text.split(b"\n")
            if len(self._unfinished) >= _LONGEST_LINE:
                lines, self._unfinished = [*lines, self._unfinished], b""
            self._write(lines)

    def _write(self, lines: list[bytes]) -> None:
        texts = mask_secrets(b"\n".join(lines).decode(errors="replace"), self._secrets).split("\n")
        with suppress(OSError):
            sys.stderr.write(
                "".join(f"{self._labelled(text.rstrip())}\n" for text in texts if text)
            )
            sys.stderr.flush()

    def _labelled(self, text: str) -> str:
        if not self._as_json:
            return f"instance {self._instance_id} | {one_line(text)}"
        own = _as_json(text) or {"message": text}
        return json.dumps({**own, "instance_id": self._instance_id})


def _as_json(text: str) -> dict[str, object]:
    with suppress(ValueError, RecursionError):
        if text.lstrip().startswith("{") and not too_deep(fields := json.loads(text)):
            return dict(fields)
    return {}
