"""Stand-ins that are laid out as the official Pro and Lite images are, with Hermes 0.19.0.

Each part of their agent only leaves a file in /tmp, whose name starts with `official-`.
"""

import json
import shutil

from tests.real.image import stand_ins
from tests.real.image.shell import run
from tests.support import write_tree
from tests.support.real_hermes import NOVEMBERS_STAMP

PRO_CODE, LITE_CODE = "usr/local/lib/hermes-agent", "opt/hermes-agent"
PRO_ENV = {
    **stand_ins.ENV,
    "HERMES_HOME": "/config/.hermes",
    "HERMES_SKILL_DIRS": "/config/hermes/skills:/config/.hermes/skills",
    "CLAWMANAGER_RUNTIME_TYPE": "hermes",
}
LITE_ENV = {
    **stand_ins.ENV,
    "PATH": f"/{LITE_CODE}/.venv/bin:{stand_ins.ENV['PATH']}",
    "PYTHONDONTWRITEBYTECODE": "1",
    "CLAWMANAGER_RUNTIME_TYPE": "hermes",
    "CLAWMANAGER_HERMES_DESKTOP_WEB_ENABLED": "true",
    "RUNTIME_AGENT_DATA_DIR": "/var/lib/clawmanager-agent",
    "RUNTIME_GATEWAY_PORT_BLOCK_SIZE": "1",
}
LITE_ENTRYPOINT = ("/usr/bin/tini", "--", "/usr/local/bin/hermes-lite-entrypoint")

_TRACE = '#!/bin/sh\ntouch "/tmp/official-${0##*/}"\n'
_DESKTOP = """#!/bin/bash
hermes-apply-runtime-config || true
HOME=/config hermes config get model.provider >/tmp/desktop-saw
exec sleep infinity
"""
# What the official image's patches ask of whoever starts Hermes. It also gives 0.19.0 the
# subprotocol of 0.22.
_BOUNDARY = """
import ipaddress, os

class Boundary:
    def __init__(self, app):
        self.app, self.origin = app, os.environ["CLAWMANAGER_CONTROL_UI_ORIGIN"].encode()
        trusted = os.environ["CLAWMANAGER_TRUSTED_PROXY_CIDRS"].split(",")
        self.trusted = list(map(ipaddress.ip_network, trusted))

    async def __call__(self, scope, receive, send):
        if scope["type"] == "lifespan":
            return await self.app(scope, receive, send)
        peer, origin = ipaddress.ip_address(scope["client"][0]), dict(scope["headers"]).get(b"origin")
        origins = (self.origin, None) if scope.get("method") == "GET" else (self.origin,)
        if origin not in origins or not any(peer in net for net in self.trusted):
            print("The boundary has refused", scope["path"], flush=True)
            await send({"type": "http.response.start", "status": 403})
            return await send({"type": "http.response.body"})
        if offered := scope.get("subprotocols"):
            scope["query_string"] = f"ticket={offered[1].partition('.')[2]}".encode()

        async def choose(event):
            is_accept = offered and event["type"] == "websocket.accept"
            await send({**event, "subprotocol": offered[0]} if is_accept else event)

        await self.app(scope, receive, choose)
"""
_STORE_SETUP = """
import os, pathlib
pathlib.Path(os.environ["HERMES_HOME"], "store-was-prepared").touch()
"""


def add_pro(root, hermes):
    """`root` is a Webtop, and `hermes` the root folder of our Lite image."""
    _add_checkout(root, hermes, PRO_CODE, "venv")
    shutil.copytree(hermes / "opt/python", root / "opt/uv/python", symlinks=True)
    _point_venv_at(root / PRO_CODE / "venv", "/opt/uv/python/bin")
    services = "etc/s6-overlay/s6-rc.d"
    scripts = {
        "usr/local/bin/hermes": f'#!/usr/bin/env bash\nexec "/{PRO_CODE}/venv/bin/hermes" "$@"\n',
        "usr/local/bin/start-hermes-desktop": _DESKTOP,
        "custom-cont-init.d/99-hermes-config": _TRACE,
    }
    for name in ("clawmanager-agent", "hermes-apply-runtime-config", "start-hermes-gateway"):
        scripts[f"usr/local/bin/{name}"] = _TRACE
    for name, program in (
        ("agent", "clawmanager-agent"),
        ("gateway", "start-hermes-gateway"),
        ("desktop", "start-hermes-desktop"),
    ):
        script = f"#!/usr/bin/with-contenv bash\nexec s6-setuidgid abc {program}\n"
        scripts[f"{services}/hermes-{name}/run"] = script
        files = {"type": "longrun\n", "dependencies.d/init-services": ""}
        write_tree(root / services / f"hermes-{name}", files)
        (root / services / f"user/contents.d/hermes-{name}").touch()
    _add_scripts(root, scripts)


def add_lite(root, hermes):
    """`root` is a Python image."""
    run("chroot", root, "sh", "-ec", "apt-get update -qq && apt-get install -y -qq tini")
    code = _add_checkout(root, hermes, LITE_CODE, ".venv")
    _point_venv_at(code / ".venv", "/usr/local/bin")
    shutil.rmtree(code / "hermes_cli/web_dist")
    files = {
        "install-stamp.json": json.dumps(NOVEMBERS_STAMP),
        "hermes_cli/lite_gateway_boundary.py": _BOUNDARY,
        "hermes_cli/lite_startup.py": _STORE_SETUP,
    }
    write_tree(code, files)
    with (code / "hermes_cli/web_server.py").open("a") as server:
        server.write("from .lite_gateway_boundary import Boundary\napp.add_middleware(Boundary)\n")
    names = "clawmanager-agent", "hermes-lite-entrypoint", "start-hermes-lite-runtime"
    _add_scripts(root, {f"usr/local/bin/{name}": _TRACE for name in names})


def _add_checkout(root, hermes, folder, venv):
    """Hermes's own modules lie beside its venv, as in an editable install."""
    code = root / folder
    code.mkdir(parents=True)
    run("cp", "-a", hermes / "opt/hermes/venv", code / venv)
    run("cp", "-a", hermes / "opt/hermes/skills", code)
    (packages,) = code.glob(f"{venv}/lib/*/site-packages")
    (metadata,) = packages.glob("hermes_agent-*.dist-info")
    tops = {line.partition(",")[0].split("/")[0] for line in (metadata / "RECORD").open()}
    for name in tops - {"..", "__pycache__", metadata.name}:
        (packages / name).rename(code / name)
    (packages / "hermes.pth").write_text(f"/{folder}\n")
    script = code / venv / "bin/hermes"
    script.write_text(script.read_text().replace("/opt/hermes/venv", f"/{folder}/{venv}"))
    write_tree(code, {"plugins/platforms/redis_team/adapter.py": ""})
    return code


def _point_venv_at(venv, folder):
    (venv / "bin/python3").unlink()
    (venv / "bin/python3").symlink_to(f"{folder}/python3")
    (venv / "pyvenv.cfg").write_text(f"home = {folder}\n")


def _add_scripts(root, scripts):
    write_tree(root, scripts)
    for name in scripts:
        (root / name).chmod(0o755)
