"""One error for each thing that a caller does next.

ClawManagerError
├── SettingsError          fix the configuration
├── UnavailableError       try again later
│   └── ProtocolError      the same, but something other than ClawManager may have answered
├── AuthenticationError    the token was refused, and registering again did not help
└── RejectedError          fix the request: the same one will fail again
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class ClawManagerError(Exception):
    """The base of every error that this library raises. It never holds a token.

    It has the `reason`, and for a call to the server its `route` and the `status` of the reply.
    """

    def __init__(self, reason: str, *, route: str | None = None, status: int | None = None) -> None:
        super().__init__(reason)
        self.reason = reason
        self.route = route
        self.status = status

    def __str__(self) -> str:
        if self.route is None:
            return self.reason
        outcome = "failed" if self.status is None else f"answered {self.status}"
        return f"{self.route} {outcome}: {self.reason}"


class SettingsError(ClawManagerError):
    """The configuration is missing or malformed. The message names every problem."""


class UnavailableError(ClawManagerError):
    """The server could not be reached, took too long, or had a fault that may pass."""

    retry_after: float | None = None
    """The seconds that the server asked us to wait, if it did."""

    maybe_delivered: bool = True
    """False when the request is known to have had no effect."""


class ProtocolError(UnavailableError):
    """The reply is not one that the contract describes, such as a proxy's error page."""


class AuthenticationError(ClawManagerError):
    """The bootstrap token, or a session that was just granted, was refused."""


class RejectedError(ClawManagerError):
    """The request is wrong, and repeating it will not help."""


def describe_invalid(error: "ValidationError") -> str:
    """Name the fields that failed and why, without their values."""
    problems = [
        f"{'.'.join(map(str, problem['loc'])) or 'the value'}: {problem['msg']}"
        for problem in error.errors(include_input=False, include_url=False)[:3]
    ]
    return "; ".join(problems)


def settings_error(problems: list[str]) -> SettingsError:
    return SettingsError("\n  ".join(["the environment is not usable:", *problems]))
