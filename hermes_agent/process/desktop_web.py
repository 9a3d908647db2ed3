"""November's Lite page, which ClawManager shows only if the pod offers `hermes_desktop_web`.

The pod offers it once the page's first calls have passed against the installed Hermes.
"""

import base64
import hashlib
import http.client
import json
import logging
import os
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.client import HTTPException
from http.cookies import SimpleCookie
from pathlib import Path
from subprocess import SubprocessError
from typing import Any

from clawmanager_client import ClawManagerError
from clawmanager_client.cli import Context
from clawmanager_client.models.pod_control import DesktopWebCapability
from clawmanager_client.toolkit import Variables, is_listening
from hermes_agent.process import dashboard, installation

log = logging.getLogger("clawmanager")

_SWITCH = "CLAWMANAGER_HERMES_DESKTOP_WEB_ENABLED"
_NO_CHAT = "November's page will show no chat"
_PROTOCOL = "hermes-gateway-v1"
_NOBODY = 65534
_SECONDS = 180
_OFFLINE = "model_catalog: {enabled: false}\nsecurity: {tirith_enabled: false}\n"


def capabilities(env: Variables) -> dict[str, DesktopWebCapability]:
    """Raises `ClawManagerError` if a call fails."""
    commit = installation.release_commit()
    if not commit and env.flag(_SWITCH):  # November's manifest sets it.
        version = installation.version() or "here"
        log.warning("%s: Hermes %s is no stamped release of 0.22 or later", _NO_CHAT, version)
    if not (commit and env.flag(_SWITCH, default=True)):
        return {}
    try_calls(env)
    capability = DesktopWebCapability(
        contract_version=2,
        enabled=True,
        hermes_ref=f"v{installation.version()}",
        hermes_commit=commit,
        rpc_protocol="hermes-jsonrpc-v1",
        backend_mode=dashboard.mode(),
        auth_mode="password-cookie",
        artifacts_verified=True,
        release_accepted=False,  # Nobody has signed it.
        payload_sha256=_hash_of_server_code(),
    )
    log.info("Hermes %s has passed the calls of November's page", capability.hermes_ref)
    return {"hermes_desktop_web": capability}


def check_page(context: Context) -> int:
    try_calls(Variables())
    print("Hermes has accepted the login, given a ticket and opened the WebSocket.")
    return 0


def try_calls(env: Variables) -> None:
    """Starts Hermes on a scratch home, and makes the calls with which the server opens a chat."""
    password, origin = secrets.token_hex(32), dashboard.origin(env)
    scheme, _, host = origin.partition("://")
    headers = {"Origin": origin, "X-Forwarded-Host": host, "X-Forwarded-Proto": scheme}
    login = {"provider": "basic", "username": "clawmanager", "password": password, "next": "/chat"}
    try:
        with _scratch_server(password, origin) as port:
            reply, _ = _post(port, "/auth/password-login", headers, login)
            cookies = SimpleCookie("; ".join(reply.get_all("Set-Cookie", ())))
            headers["Cookie"] = "; ".join(f"{c.key}={c.coded_value}" for c in cookies.values())
            ticket = json.loads(_post(port, "/api/auth/ws-ticket", headers, {})[1])["ticket"]
            _open_socket(port, headers, ticket)
    except (OSError, ValueError, LookupError, HTTPException, SubprocessError) as error:
        raise ClawManagerError(f"{_NO_CHAT}, since Hermes failed a trial: {error}") from None


def _post(
    port: int, path: str, headers: dict[str, str], body: object
) -> tuple[http.client.HTTPMessage, bytes]:
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=_SECONDS)) as connection:
        headers = {**headers, "Content-Type": "application/json"}
        connection.request("POST", path, json.dumps(body), headers)
        if (reply := connection.getresponse()).status != 200:
            raise ValueError(f"{path} answers {reply.status}")
        return reply.headers, reply.read()


def _open_socket(port: int, headers: dict[str, str], ticket: str) -> None:
    handshake = {
        "Connection": "Upgrade",
        "Upgrade": "websocket",
        "Sec-WebSocket-Version": "13",
        "Sec-WebSocket-Key": base64.b64encode(os.urandom(16)).decode(),
        "Sec-WebSocket-Protocol": f"{_PROTOCOL}, hermes-gateway-ticket.{ticket}",
    }
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=_SECONDS)) as connection:
        connection.request("GET", "/api/ws", headers=headers | handshake)
        if (reply := connection.getresponse()).status != 101:
            raise ValueError(f"/api/ws answers {reply.status}")
        if reply.headers["Sec-WebSocket-Protocol"] != _PROTOCOL:
            raise ValueError(f"/api/ws does not choose the subprotocol {_PROTOCOL}")
        received = b""
        while b'"gateway.ready"' not in received:  # A server's frames hold their text as it is.
            if not (more := reply.fp.read1()):
                raise ValueError("/api/ws closes before Hermes is ready")
            received += more


@contextmanager
def _scratch_server(password: str, origin: str) -> Iterator[int]:
    """It is set up as a tenant's is, with our plugin. Yields its port."""
    with tempfile.TemporaryDirectory(prefix="hermes-trial-", ignore_cleanup_errors=True) as folder:
        (home := Path(folder, "home/.hermes")).mkdir(parents=True)
        (home / "config.yaml").write_text(_OFFLINE)
        given = {"CLAWMANAGER_INSTANCE_TOKEN": password, "CLAWMANAGER_CONTROL_UI_ORIGIN": origin}
        env = {**dashboard.environment(home, Variables(given)), "HOME": str(home.parent)}
        options: dict[str, Any] = {"env": env, "cwd": folder, "stdin": subprocess.DEVNULL}
        if os.geteuid() == 0:
            options |= {"user": _NOBODY, "group": _NOBODY, "extra_groups": []}
            for path in (Path(folder), *Path(folder).rglob("*")):
                os.chown(path, _NOBODY, _NOBODY)
        with socket.create_server(("", 0)) as trial:
            port = trial.getsockname()[1]
        with tempfile.TemporaryFile() as output:
            options |= {"stdout": output, "stderr": output}
            apply = [sys.executable, "-P", "-m", "hermes_agent", "apply"]
            for step in filter(None, (apply, dashboard.store_setup_command())):
                subprocess.run(step, check=True, timeout=_SECONDS, **options)
            # Hermes asks for a login only beyond loopback.
            with subprocess.Popen(dashboard.command("0.0.0.0", str(port)), **options) as server:
                try:
                    if not _listens_in_time(server, port):
                        output.seek(0)
                        last_line = output.read().decode(errors="replace").strip().split("\n")[-1]
                        raise ValueError(f"it did not start: {last_line[:300]}")
                    yield port
                finally:
                    server.kill()


def _listens_in_time(server: subprocess.Popen[bytes], port: int) -> bool:
    give_up = time.monotonic() + _SECONDS
    while server.poll() is None and time.monotonic() < give_up:
        if is_listening(port):
            return True
        time.sleep(0.1)
    return False


def _hash_of_server_code() -> str:
    digest, folder = hashlib.sha256(), installation.code_folder() or Path()
    for package in ("hermes_cli", "tui_gateway"):
        for path in sorted(folder.glob(f"{package}/**/*.py")):
            digest.update(bytes(path.relative_to(folder)) + b"\0" + path.read_bytes())
    return digest.hexdigest()
