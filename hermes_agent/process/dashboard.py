"""How Hermes's web server is started in Lite: its command, its login and its variables."""

import base64
import hashlib
import hmac
import os
from pathlib import Path

from clawmanager_client.toolkit import Variables
from hermes_agent.process import installation
from hermes_agent.process.gateway import launch_environment

_LOGIN = "HERMES_DASHBOARD_BASIC_AUTH_"
# The official Lite image adds these two files to Hermes.
_STORE_SETUP = "hermes_cli/lite_startup.py"
_BOUNDARY = "hermes_cli/lite_gateway_boundary.py"


def mode() -> str:
    """An installation without Hermes's own web pages can only `serve` its API."""
    given = Variables().text("HERMES_WEB_DIST", default="")
    has_pages = given or _in_hermes("hermes_cli/web_dist/index.html")
    return "dashboard" if has_pages or not _in_hermes("hermes_cli/main.py") else "serve"


def command(host: str, port: str) -> list[str]:
    options = ["--no-open", "--skip-build"] if mode() == "dashboard" else ["--isolated"]
    return [installation.require_executable(), mode(), "--host", host, "--port", port, *options]


def store_setup_command() -> list[str] | None:
    """Hermes 0.22.5 lists no sessions until its database has been made."""
    python, script = installation.python(), _in_hermes(_STORE_SETUP)
    return [str(python), str(script)] if python and script else None


def environment(home: Path, env: Variables) -> dict[str, str]:
    return {**launch_environment(home), **_login(env), **_for_boundary(home, env)}


def origin(env: Variables) -> str:
    """What November's server sends as `Origin`."""
    names = "CLAWMANAGER_CONTROL_UI_ORIGIN", "CLAWMANAGER_BACKEND_URL"
    return env.text(*names, default="http://127.0.0.1").rstrip("/")


def _for_boundary(home: Path, env: Variables) -> dict[str, str]:
    """The official Lite image patches Hermes, which then needs these variables to start."""
    if not _in_hermes(_BOUNDARY):
        return {}
    return {
        "CLAWMANAGER_HERMES_DESKTOP_WEB_ENABLED": "true",
        "CLAWMANAGER_CONTROL_UI_ORIGIN": origin(env),
        # Every connection comes through the pod agent's relay.
        "CLAWMANAGER_TRUSTED_PROXY_CIDRS": "127.0.0.1/32,::1/128",
        "CLAWMANAGER_WORKSPACE_PATH": str(home.parents[1]),
        "CLAWMANAGER_TEAM_ENABLED": str(env.flag("CLAWMANAGER_TEAM_ENABLED")).lower(),
    }


def _in_hermes(name: str) -> Path | None:
    folder = installation.code_folder()
    return folder / name if folder and (folder / name).is_file() else None


def _login(env: Variables) -> dict[str, str]:
    """ClawManager's proxy shows the instance's token: as a bearer token, or later as a password."""
    login = {f"{_LOGIN}USERNAME": env.text(f"{_LOGIN}USERNAME", default="clawmanager")}
    if given_hash := env.text(f"{_LOGIN}PASSWORD_HASH", default=""):
        login[f"{_LOGIN}PASSWORD_HASH"] = given_hash
    else:
        password = env.text(
            f"{_LOGIN}PASSWORD",
            "CLAWMANAGER_DASHBOARD_BASIC_AUTH_PASSWORD",
            "CLAWMANAGER_INSTANCE_ACCESS_TOKEN",
            "CLAWMANAGER_INSTANCE_TOKEN",
            "CLAWMANAGER_LLM_API_KEY",
            "OPENAI_API_KEY",
        )
        login[f"{_LOGIN}PASSWORD_HASH"] = _hash_password(password)
    if token := env.text("CLAWMANAGER_INSTANCE_TOKEN", default=""):  # For our plugin.
        login["HERMES_DASHBOARD_TOKEN_SHA256"] = hashlib.sha256(token.encode()).hexdigest()
        # With a secret of the process's own, each sleep would end every login.
        secret = hmac.digest(token.encode(), b"dashboard logins", "sha256").hex()
        login[f"{_LOGIN}SECRET"] = env.text(f"{_LOGIN}SECRET", default=secret)
    return login


def _hash_password(password: str) -> str:
    """In Hermes's format. The password is the LLM key, which the model's terminal would inherit."""
    salt, cost = os.urandom(16), 2**14
    key = hashlib.scrypt(password.encode(), salt=salt, n=cost, r=8, p=1, dklen=32)
    return f"scrypt${cost}$8$1${base64.b64encode(salt).decode()}${base64.b64encode(key).decode()}"
