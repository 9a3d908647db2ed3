"""One HTTP exchange, free of I/O: how a request is built and what its reply means."""

import email.utils
import functools
import json
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import IO, Any, Generic, TypeVar

import httpx
import pydantic
import pydantic_core

from clawmanager_client._base.errors import (
    AuthenticationError,
    ClawManagerError,
    ProtocolError,
    RejectedError,
    UnavailableError,
    describe_invalid,
)
from clawmanager_client._base.json_size import MOST_VALUES, has_too_many_values, too_deep
from clawmanager_client._base.text import mask_secrets, one_line, shorten
from clawmanager_client._version import __version__

T = TypeVar("T")
_Error = TypeVar("_Error", bound=ClawManagerError)

MAX_REPLY_BYTES = 8 << 20
MAX_PACKAGE_BYTES = 512 << 20
DATABASE_REFUSALS = ("Data too long", "Incorrect string value", "Incorrect datetime value")
_CONNECT_SECONDS = 10.0
_HEADERS = {"User-Agent": f"clawmanager-client/{__version__}", "Accept-Encoding": "identity"}
_parse_url = functools.lru_cache(maxsize=16)(httpx.URL)  # Parsing is a tenth of a call's CPU.


@dataclass(frozen=True)
class Call(Generic[T]):
    method: str
    path: str
    parse: Callable[[Any], T]
    """Turns the decoded JSON, or for a download the number of bytes, into the result."""
    timeout: float
    body: pydantic.BaseModel | None = None
    form: Mapping[str, str] = field(default_factory=dict)
    upload: IO[bytes] | None = None
    download: IO[bytes] | None = None
    stall: float | None = None
    """The longest silence to put up with, for calls whose total time may be long."""
    exclusive: bool = False
    """Whether it rewrites the agent's rows on the server, and so must not overlap its like."""
    refusals: tuple[str, ...] = ()
    """Texts that mark a 500 as permanent, besides `DATABASE_REFUSALS`."""
    bare: bool = False
    """Whether replies have no envelope and errors are plain text, as a pod's are."""

    @property
    def route(self) -> str:
        return f"{self.method} {self.path}"


class Exchange(Generic[T]):
    """One attempt at a call. A client sends `request`, `feed`s the reply and takes `result`."""

    def __init__(
        self, call: Call[T], base_url: str, auth: Mapping[str, str], secrets: tuple[str, ...]
    ) -> None:
        self._call = call
        self._secrets = secrets
        self._response: httpx.Response | None = None
        self._body = bytearray()
        self._size = 0
        self.request = self._build(base_url, {**_HEADERS, **auth})

    def _build(self, base_url: str, headers: dict[str, str]) -> httpx.Request:
        call = self._call
        stall = call.stall or call.timeout
        timeout = {"connect": _CONNECT_SECONDS, "read": stall, "write": stall, "pool": call.timeout}
        try:
            content: dict[str, Any] = {}
            if call.body is not None:
                content = {"content": call.body.model_dump_json(exclude_none=True).encode()}
                headers["Content-Type"] = "application/json"
            elif call.upload is not None:
                file = ("skill.zip", call.upload, "application/zip")
                content = {"data": call.form, "files": {"file": file}}
            url = _parse_url(base_url + call.path)
            return httpx.Request(
                call.method, url, headers=headers, extensions={"timeout": timeout}, **content
            )
        except (ValueError, httpx.InvalidURL) as error:
            raise self._error(RejectedError, f"the request cannot be encoded: {error}") from None

    @contextmanager
    def own_errors(self) -> Iterator[None]:
        """Turn what the transport raises into our errors."""
        try:
            yield
        except (httpx.HTTPError, TimeoutError) as cause:
            unsent = httpx.ConnectError | httpx.ConnectTimeout | httpx.PoolTimeout
            reason = str(cause) or type(cause).__name__
            if isinstance(cause, unsent):
                reason = f"cannot connect to {self.request.url.netloc.decode()}: {reason}"
            elif isinstance(cause, httpx.TimeoutException | TimeoutError):
                reason = "no complete reply in time"
            error = self._error(UnavailableError, reason)
            error.maybe_delivered = not isinstance(cause, unsent)
            raise error from None

    def begin(self, response: httpx.Response) -> None:
        self._response = response
        if self._call.download is not None and response.is_success:
            if response.headers.get("Content-Type", "").startswith(("text/", "application/json")):
                raise self._error(ProtocolError, "the reply is text, not a zip")
            self._call.download.seek(0)
            self._call.download.truncate()
            declared = response.headers.get("Content-Length", "")
            self._check_package_size(int(declared[:20]) if declared.isdecimal() else 0)

    def feed(self, chunk: bytes) -> None:
        assert self._response is not None
        self._size += len(chunk)
        if self._call.download is not None and self._response.is_success:
            self._check_package_size(self._size)
            self._call.download.write(chunk)
        elif self._size > MAX_REPLY_BYTES:
            raise self._error(ProtocolError, "the reply is over the limit of 8 MiB")
        else:
            self._body += chunk

    def result(self) -> T:
        assert self._response is not None
        if not self._response.is_success:
            raise self._failure(self._response)
        if self._call.download is not None:
            return self._call.parse(self._size)
        try:
            return self._call.parse(self._json() if self._body or not self._call.bare else None)
        except pydantic.ValidationError as error:
            reason = f"the reply does not fit the contract: {describe_invalid(error)}"
            raise self._error(ProtocolError, reason) from None

    def _check_package_size(self, size: int) -> None:
        if size > MAX_PACKAGE_BYTES:
            raise self._error(RejectedError, "the package is over the limit of 512 MiB")

    def _json(self) -> Any:
        if has_too_many_values(self._body):
            raise self._error(ProtocolError, f"the reply has over {MOST_VALUES:,} values")
        try:
            # By default it also keeps values, and ids and times that never recur would fill 1 MB.
            value = pydantic_core.from_json(self._body, allow_inf_nan=False, cache_strings="keys")
        except ValueError as error:
            # A successful reply may hold secrets that we do not know yet, so it is never quoted.
            html = self._body.lstrip().startswith(b"<")
            reason = "the reply is an HTML page" if html else f"the reply is not JSON: {error}"
            raise self._error(ProtocolError, reason) from None
        if too_deep(value):
            raise self._error(ProtocolError, "the reply is over the limit of 100 levels")
        return value

    def _failure(self, response: httpx.Response) -> ClawManagerError:
        status = response.status_code
        text = self._body.decode(errors="replace").strip()
        message = text if self._call.bare else _envelope_error(text)
        if status == 401 or message == "invalid agent bootstrap token":
            return self._error(AuthenticationError, message or "the token was refused")
        if status == 413:
            return self._error(RejectedError, message or "the request is too large")
        if response.is_redirect:
            return self._error(ProtocolError, "a redirect, which a token never follows")
        if message is None:
            what = "an HTML page" if text.startswith("<") else f"not ClawManager's: {text!r}"
            error: UnavailableError = self._error(ProtocolError, f"the reply is {what}")
        elif (response.is_client_error and status not in (408, 423, 429)) or any(
            refusal in message for refusal in (*self._call.refusals, *DATABASE_REFUSALS)
        ):
            return self._error(RejectedError, message)
        else:
            error = self._error(UnavailableError, message)
        error.retry_after = _retry_after(response.headers.get("Retry-After", ""))
        error.maybe_delivered = message is None and status not in (404, 429, 503)
        return error

    def _error(self, kind: type[_Error], reason: str) -> _Error:
        reason = shorten(one_line(mask_secrets(reason, self._secrets)[:1000]), 500)
        status = None if self._response is None else self._response.status_code
        return kind(reason, route=self._call.route, status=status)


def _envelope_error(text: str) -> str | None:
    try:
        envelope = json.loads(text)
    except (ValueError, RecursionError):
        return None
    if isinstance(envelope, dict) and envelope.get("success") is False:
        return envelope["error"] if isinstance(envelope.get("error"), str) else None
    return None


def _retry_after(header: str) -> float | None:
    if header.isascii() and header.isdigit():
        return float(header[:9])
    try:
        return max(0.0, email.utils.parsedate_to_datetime(header).timestamp() - time.time())
    except (ValueError, OverflowError):
        return None
