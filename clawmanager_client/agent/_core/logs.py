"""One line per event, with no secret in it and no way for outside text to forge another."""

import json
import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from clawmanager_client._base.clock import utc_text
from clawmanager_client._base.text import mask_secrets, one_line, register_secrets, shorten
from clawmanager_client._base.variables import Variables

_FILE_BYTES = (5 << 20) // 2  # Two files.


@dataclass(frozen=True)
class LogOptions:
    level: str = "info"
    as_json: bool = False

    @classmethod
    def read(cls, env: Variables) -> Self:
        level = env.choice("CLAWMANAGER_AGENT_LOG_LEVEL", "info", "debug", "warning", "error")
        return cls(level, env.choice("CLAWMANAGER_AGENT_LOG_FORMAT", "text", "json") == "json")


def configure_logging(
    options: LogOptions, folder: Path | None = None, environ: Mapping[str, str] = os.environ
) -> None:
    """The handlers of a program that hosts the agent stay, and take the place of standard error."""
    register_secrets(environ)
    logger = logging.getLogger("clawmanager")
    logger.handlers = [h for h in logger.handlers if not isinstance(h.formatter, _Formatter)]
    is_hosted = {*map(type, logger.handlers + logging.root.handlers)} - {logging.NullHandler}
    handlers: list[logging.Handler] = [] if is_hosted else [logging.StreamHandler()]
    if folder is not None:
        handlers.append(_RotatingFile(folder / "agent.log"))
    for handler in handlers:
        handler.setFormatter(_Formatter(options.as_json))
        logger.addHandler(handler)
    logger.addFilter(_mask)
    logger.setLevel(options.level.upper())


@contextmanager
def restoring_logging() -> Iterator[None]:
    logger = logging.getLogger("clawmanager")
    handlers, level = list(logger.handlers), logger.level
    try:
        yield
    finally:
        logger.handlers = handlers
        logger.setLevel(level)


def _mask(record: logging.LogRecord) -> bool:
    """On the logger, so that a host's handlers get no secret either."""
    with suppress(TypeError, ValueError, KeyError):  # Arguments that do not fit are left out.
        record.msg = record.getMessage()
    record.msg, record.args = one_line(shorten(mask_secrets(str(record.msg)), 4000)), None
    if record.exc_info:
        trace = logging.Formatter().formatException(record.exc_info)
        record.exc_text, record.exc_info = mask_secrets(trace)[-8000:], None
    return True


class _Formatter(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        moment, message = utc_text(record.created), record.getMessage()
        trace = record.exc_text or ""
        if self._as_json:
            fields = {"time": moment, "level": record.levelname.lower(), "message": message}
            return json.dumps({**fields, "traceback": trace} if trace else fields)
        lines = [f"{moment} {record.levelname:<7} {message}"]
        return "\n".join(lines + [f"    | {one_line(line)}" for line in trace.splitlines()])


class _RotatingFile(logging.Handler):
    """Opens the file for each line, since its folder can vanish or be replaced at any moment."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self._path = path

    def emit(self, record: logging.LogRecord) -> None:
        line = f"{self.format(record)}\n".encode(errors="replace")
        with suppress(OSError):  # Standard error has the line too.
            self._path.parent.mkdir(mode=0o700, exist_ok=True)
            with suppress(FileNotFoundError):
                if self._path.stat().st_size + len(line) > _FILE_BYTES:
                    self._path.replace(self._path.with_suffix(".log.1"))
            flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_NOFOLLOW
            with open(os.open(self._path, flags, 0o600), "wb") as file:
                file.write(line)
