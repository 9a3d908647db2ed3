"""One line of what `doctor` prints."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Finding:
    """The result of one of `doctor`'s checks."""

    check: str
    """A word or two for what was checked."""
    status: Literal["ok", "warning", "error"]
    """`ok`, `warning` or `error`. An error makes `doctor` exit with 1."""
    detail: str
    """What was found."""
    remedy: str = ""
    """What to do about it."""
    code: str = ""
    """Its code among the problems of the agent's health, if it is one of them."""
