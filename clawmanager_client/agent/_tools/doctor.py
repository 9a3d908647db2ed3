"""Finds out why an agent does not work, for any runtime.

It never registers or polls: that would evict the running agent, or take its commands.
"""

import email.utils
import os
import shutil
import sys
import time
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Literal

import httpcore
import httpx

from clawmanager_client._environ import EnvReader
from clawmanager_client._errors import SettingsError
from clawmanager_client._settings import API_PREFIX, Settings
from clawmanager_client._terminal import paint, print_json
from clawmanager_client._transport import blocking_transport, deadline_at, resolve
from clawmanager_client.agent._bootstrap import Bootstrap
from clawmanager_client.agent._disk_use import walk_status
from clawmanager_client.agent._options import Options
from clawmanager_client.agent._records import read_status
from clawmanager_client.agent._runtime import Runtime
from clawmanager_client.skills._sources.configured import configured_sources

_SECONDS = 5.0
_IMPORT_BYTES = 50 << 20
_LITTLE_SPACE = 100 << 20
_SKEW_SECONDS = 30


@dataclass(frozen=True)
class Finding:
    check: str
    status: Literal["ok", "warning", "error"]
    detail: str
    remedy: str = ""


def examine(runtime: Runtime, env: EnvReader, own: Iterable[Finding], *, as_json: bool) -> bool:
    """Print our findings as they come, then the runtime's `own`. True if none is an error."""
    findings = []
    for finding in chain(
        _check_settings(env),
        _check_agent(runtime.state_dir),
        _check_home(runtime.home),
        _check_payloads(),
        own,
    ):
        findings.append(finding)
        if not as_json:
            print(paint(finding.status, 8), paint(finding.check, 13), paint(finding.detail))
            if finding.remedy:
                print(" " * 22, paint(f"-> {finding.remedy}"))
            sys.stdout.flush()
    healthy = all(finding.status != "error" for finding in findings)
    if as_json:
        print_json({"ok": healthy, "findings": list(map(asdict, findings))})
    return healthy


def _check_settings(env: EnvReader) -> Iterator[Finding]:
    """The variables, and then the way to the server that they name."""
    if not env.flag("CLAWMANAGER_AGENT_ENABLED"):
        yield Finding(
            "variables",
            "error",
            "CLAWMANAGER_AGENT_ENABLED is not true, so the agent does not run",
            "ClawManager sets it. A desktop terminal may lack the container's variables: "
            "try kubectl exec.",
        )
    try:
        settings = Options.read(env).settings
    except SettingsError:
        for problem in env.problems:
            yield Finding(
                "variables", "error", problem, "Correct it in the instance's environment."
            )
        return
    yield Finding("variables", "ok", f"instance {settings.instance_id} at {settings.base_url}")
    yield from _check_route(settings)


def _check_agent(state_dir: Path) -> Iterator[Finding]:
    """Only the running agent can find out whether the bootstrap token is good."""
    status = read_status(state_dir)
    if status["online"]:
        yield Finding("agent", "ok", f"online since {status['since']}")
    elif not status["running"]:
        yield Finding("agent", "warning", "it is not running", "See the container's log for why.")
    elif "/register answered 4" in (error := status["last_error"] or "it is not online yet"):
        remedy = "Check CLAWMANAGER_AGENT_BOOTSTRAP_TOKEN and CLAWMANAGER_AGENT_INSTANCE_ID."
        yield Finding("agent", "error", error, remedy)
    else:
        yield Finding("agent", "error", error, "It keeps trying. Mend the other findings.")


def _check_payloads() -> Iterator[Finding]:
    bootstrap = Bootstrap.from_env()
    for problem in bootstrap.problems:
        yield Finding("payloads", "error", problem, "Correct it in ClawManager, and restart.")
    if not bootstrap.problems:
        yield Finding("payloads", "ok", ", ".join(bootstrap._payloads) or "none were injected")
    env = EnvReader()
    configured_sources(env)
    for problem in env.problems:
        yield Finding(
            "skill sources", "error", problem, "Correct it in the instance's environment."
        )


def _check_home(home: Path) -> Iterator[Finding]:
    if not home.is_dir():
        yield Finding("home", "error", f"{home} is not a folder", "Mount the volume, or create it.")
        return
    owner = home.stat().st_uid
    statuses = [status for _, status in walk_status(home)]
    if not os.access(home, os.W_OK | os.X_OK):
        detail = f"{home} is read-only, or closed to uid {os.geteuid()}"
        yield Finding(
            "home", "error", detail, "Mount it writable, and chown it to the agent's user."
        )
    elif strangers := [status.st_uid for status in statuses if status.st_uid != owner]:
        detail = f"{len(strangers)} files in {home} belong to uid {strangers[0]}, not to {owner}"
        yield Finding("ownership", "error", detail, f"As root: chown -hR {owner} {home}")
    else:
        yield Finding("home", "ok", f"{home} is writable, and all of it belongs to uid {owner}")
    free, size = shutil.disk_usage(home).free, sum(status.st_size for status in statuses)
    if free < _LITTLE_SPACE:
        detail = f"only {free >> 20} MiB of disk space are free"
        yield Finding("space", "error", detail, "Delete files, or enlarge the volume.")
    else:
        yield Finding("space", "ok", f"{size >> 20} MiB used, {free >> 20} MiB free")
    if size > _IMPORT_BYTES:
        detail = f"{home} holds {size >> 20} MiB, and an import takes at most 50 MiB compressed"
        yield Finding("import size", "warning", detail, "Before an export, prune logs and backups.")


def _check_route(settings: Settings) -> Iterator[Finding]:
    first_hop = httpx.URL(settings.proxy or settings.base_url)
    host = httpx.URL(settings.base_url).host
    bypass = f"If ClawManager is inside the cluster, add {host} to NO_PROXY."
    if settings.proxy:
        yield Finding("proxy", "warning", f"requests go through {first_hop.host}", bypass)
    else:
        yield Finding("proxy", "ok", "none is used for the control plane")
    try:
        addresses = resolve(first_hop.host, _SECONDS)
    except httpcore.ConnectError as error:
        yield Finding("dns", "error", str(error), "Check the name, and the pod's DNS settings.")
        return
    yield Finding("dns", "ok", f"{first_hop.host} is {addresses[0]}")
    try:
        response, body = _knock(settings)
    except SettingsError as error:
        yield Finding("tls", "error", str(error), "Point it at a PEM file.")
    except httpx.HTTPError as error:
        if "SSL" in str(error):
            remedy = (
                "Check the scheme and host, or set SSL_CERT_FILE to the authority's certificate."
            )
            yield Finding("tls", "error", f"the TLS handshake failed: {error}", remedy)
        else:
            what = "the proxy" if settings.proxy else "ClawManager"
            detail = f"cannot reach {what} at {first_hop.netloc.decode()}: {error or 'timed out'}"
            remedy = "Check that it runs, the port, and any network policy."
            yield Finding("server", "error", detail, bypass if settings.proxy else remedy)
    else:
        yield from _judge_reply(settings, response, body)


def _knock(settings: Settings) -> tuple[httpx.Response, bytes]:
    """With no token, ClawManager answers 401 and changes nothing."""
    url = f"{settings.base_url}{API_PREFIX}/config/revisions/0"
    timeout = dict.fromkeys(("connect", "read", "write", "pool"), _SECONDS)
    with (
        blocking_transport(url, settings.proxy, settings.ca_file) as transport,
        deadline_at(time.monotonic() + _SECONDS),
    ):
        response = transport.handle_request(
            httpx.Request("GET", url, extensions={"timeout": timeout})
        )
        return response, b"".join(islice(response.iter_raw(), 4))


def _judge_reply(settings: Settings, response: httpx.Response, body: bytes) -> Iterator[Finding]:
    if settings.base_url.startswith("https:"):
        yield Finding("tls", "ok", "the certificate is trusted")
    if response.status_code == 401 and b'"success"' in body:
        yield Finding("server", "ok", "ClawManager answers")
    else:
        detail = f"the answer ({response.status_code}) is not from ClawManager's agent API"
        remedy = "Check CLAWMANAGER_AGENT_BASE_URL's port and path, and that ClawManager is up."
        yield Finding("server", "error", detail, remedy)
    try:
        skew = time.time() - email.utils.parsedate_to_datetime(response.headers["Date"]).timestamp()
    except (KeyError, ValueError):
        return
    if abs(skew) > _SKEW_SECONDS:
        detail = (
            f"this clock is {abs(skew):.0f} s {'ahead of' if skew > 0 else 'behind'} the server's"
        )
        yield Finding("clock", "warning", detail, "Turn on time sync on the node.")
    else:
        yield Finding("clock", "ok", f"within {_SKEW_SECONDS} s of the server's")
