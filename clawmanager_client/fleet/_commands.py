"""What each of the fleet's commands does."""

import getpass
import os
import re
import sys
from argparse import Namespace
from dataclasses import asdict
from pathlib import Path

from clawmanager_client._base.errors import RejectedError, SettingsError
from clawmanager_client._base.extras import require_extra
from clawmanager_client._base.terminal import print_json
from clawmanager_client._base.text import decode_text
from clawmanager_client._base.variables import Variables
from clawmanager_client._wire.proxy import route_to
from clawmanager_client.fleet import _tables
from clawmanager_client.fleet._api import UserApi
from clawmanager_client.fleet._survey import FleetRow, judge, survey
from clawmanager_client.models.user import Login


def run(options: Namespace) -> int:
    given = {"--url": options.url, "--listen": options.listen, "--interval": options.interval}
    env = Variables({**os.environ, **given})
    url = env.url("--url" if options.url else "CLAWMANAGER_URL").removesuffix("/api/v1")
    listen = env.address("--listen", default="127.0.0.1:9465")
    interval = env.seconds("--interval", default=60)
    route = route_to(url, env)
    env.check()
    if options.command == "serve":
        require_extra("fleet")
    username = options.username or env.text("CLAWMANAGER_USERNAME", default="admin")
    login = Login(username=username, password=_password(options.password_file, username))
    with UserApi(url, login, *route) as api:
        if options.command == "serve":
            from clawmanager_client.fleet._exporter import Exporter

            Exporter(api).run(*listen, interval)
        return _show(api, options) if options.command == "show" else _list(api, options)


def _password(file: str, username: str) -> str:
    """Spaces and quotes may be part of it, so only a file's line end and blank lines go."""
    if file:
        try:
            lines = re.split(r"\r\n?|\n", decode_text(Path(file).read_bytes()))
        except OSError as error:
            raise SettingsError(f"--password-file cannot be read: {error.strerror}") from None
        except UnicodeError:
            raise SettingsError("--password-file is not UTF-8") from None
        password = "\n".join(filter(str.strip, lines))
        if not password or not password.isprintable():
            raise SettingsError("--password-file must hold the password alone, on one line")
        return password
    if password := os.environ.get("CLAWMANAGER_PASSWORD", ""):
        return password
    if not sys.stdin.isatty():
        raise SettingsError("there is no password: set CLAWMANAGER_PASSWORD, or --password-file")
    try:
        return getpass.getpass(f"Password of {username}: ")
    except EOFError:
        raise SettingsError("no password was typed") from None


def _list(api: UserApi, options: Namespace) -> int:
    progress = _tables.ProgressBar()
    try:
        every = survey(api, progress)
    finally:
        progress.clear()
    rows = [row for row in every if _is_wanted(row, options)]
    groups = _tables.groups_of(rows, options.group_by) if options.group_by else None
    if options.json:
        print_json(list(map(asdict, rows)) if groups is None else groups)
    else:
        if groups is None:
            _tables.print_rows(rows)
        else:
            _tables.print_groups(groups)
        sys.stdout.flush()
        print(_tables.summary(rows, len(every)), file=sys.stderr)
    codes = sorted({one["code"] for row in every for one in row.problems})
    if options.problem and codes and not rows:
        print(f"The fleet's problems are: {', '.join(codes)}.", file=sys.stderr)
    if not api.sees_all:
        print("Only this user's own instances are listed, since it is no admin.", file=sys.stderr)
    # One that could not be read may be just what the filter is looking for.
    if unread := sum(_is_unread(row) for row in every) - sum(map(_is_unread, rows)):
        print(f"{unread} more could not be read; see --problem unreadable.", file=sys.stderr)
    return int(bool(unread) or any(row.problems for row in rows))


def _is_unread(row: FleetRow) -> bool:
    return any(one["code"] == "unreadable" for one in row.problems)


def _is_wanted(row: FleetRow, options: Namespace) -> bool:
    codes = {one["code"] for one in row.problems}
    return (
        (not options.sick or bool(codes))
        and (not options.status or row.status in options.status)
        and (not options.problem or not codes.isdisjoint(options.problem))
        and options.mode in ("", row.mode)
        and options.name.casefold() in row.name.casefold()
        and any(options.with_version in text for text in (row.agent_version, row.runtime_version))
    )


def _show(api: UserApi, options: Namespace) -> int:
    try:
        instance, details = api.instance(options.id), api.details(options.id)
    except RejectedError as error:
        raise SettingsError(f"instance {options.id} cannot be shown: {error}") from None
    row = judge(instance, details)
    if options.json:
        reported = details.model_dump(mode="json", include={"agent", "runtime"}, exclude_none=True)
        print_json({**asdict(row), **reported})
    else:
        _tables.print_instance(row, details)
    return int(bool(row.problems))
