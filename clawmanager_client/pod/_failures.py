"""Why a gateway has failed, in the words by which ClawManager decides whether to restart it.

`GatewayState.error_message` in `openapi/pod-reports.yaml` lists those words.
"""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal, Self

Cause = Literal[
    "gateway_process_exited",
    "http_health_failed",
    "dashboard_not_ready",
    "start_failed",
    "invalid_configuration",
    "missing_llm_credentials",
    "workspace_unusable",
]
_RESTARTED: dict[Cause, str] = {
    "gateway_process_exited": "gateway process exited",
    "http_health_failed": "health check failed",
    "dashboard_not_ready": "readiness probe failed",
}
# The last three forbid a restart, whatever follows them: `oom` alone would cause one, as in `zoom`.
_NOT_RESTARTED: dict[Cause, str] = {
    "start_failed": "gateway start failed",
    "invalid_configuration": "invalid configuration",
    "missing_llm_credentials": "missing_llm_credentials",
    "workspace_unusable": "workspace_unusable",
}
_PASSING = (errno.EAGAIN, errno.ENOMEM, errno.EMFILE, errno.ENFILE, errno.ESTALE, errno.EIO)
_FORK_SERVER_ENDED = (errno.EPIPE, errno.ECONNRESET)


class Failure(Exception):
    def __init__(self, cause: Cause, detail: str, exit_code: int | None = None) -> None:
        super().__init__(f"{(_RESTARTED | _NOT_RESTARTED)[cause]}: {detail}")
        self.cause = cause
        self.detail = detail
        self.exit_code = exit_code

    @classmethod
    def of_exit(cls, code: int | None, *, was_starting: bool) -> Self:
        if code is None:
            return cls("gateway_process_exited", "its exit code is unknown")
        if code < 0:
            return cls("gateway_process_exited", f"signal {-code}")
        if was_starting:  # An exit during the start would happen again.
            return cls("start_failed", f"it ended with code {code}; see the pod's log", code)
        return cls("gateway_process_exited", f"exit status {code}", code)

    @classmethod
    def of_os_error(cls, error: OSError, cause: Cause, what: str) -> Self:
        """It has that `cause`, unless the trouble may pass."""
        if error.errno is None or error.errno in (*_PASSING, *_FORK_SERVER_ENDED):
            cause = "dashboard_not_ready"
        return cls(cause, f"{what}: {error}")

    def encode(self) -> bytes:
        return f"{self.cause} {self.detail}".encode(errors="replace")[:1000]

    @classmethod
    def decode(cls, data: bytes) -> Self:
        """`data` comes from a tenant's process, so it can be anything."""
        word, _, detail = data.decode(errors="replace").partition(" ")
        known = (cause for cause in _RESTARTED | _NOT_RESTARTED if cause == word)
        return cls(next(known, "invalid_configuration"), detail)


@contextmanager
def failing_as(cause: Cause, what: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Failure.of_os_error(error, cause, what) from None


def is_retryable(cause: str) -> bool:
    return cause in _RESTARTED
