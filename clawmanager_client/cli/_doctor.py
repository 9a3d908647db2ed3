"""The `doctor` subcommand finds out why an agent does not work. It changes nothing.

It never registers or polls: that would evict the running agent, or take its commands.
"""

import os
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from pathlib import Path

from clawmanager_client._base.errors import SettingsError
from clawmanager_client._base.state_file import read_only_state
from clawmanager_client._base.storage import walk_status
from clawmanager_client._base.variables import Variables
from clawmanager_client.agent._config.bootstrap import Bootstrap
from clawmanager_client.agent._core.shared import Options
from clawmanager_client.agent._home.records import read_status
from clawmanager_client.cli import _bundle
from clawmanager_client.cli._apply import preview_runtime
from clawmanager_client.cli._context import Context
from clawmanager_client.cli._findings import each_once, has_error, show_findings
from clawmanager_client.cli._route_checks import check_llm, check_route
from clawmanager_client.cli._team_checks import check_team
from clawmanager_client.skills._sources.configured import configured_sources
from clawmanager_client.toolkit._finding import Finding

_IMPORT_BYTES = 500 << 20
_LITTLE_SPACE = 100 << 20


def run(
    context: Context,
    checks: Callable[[Context], Iterable[Finding]] | None,
    details: _bundle.Details | None,
) -> int:
    with read_only_state() as damaged:
        runtime = context.runtime
        status = read_status(runtime.state_dir)
        problems = status.get("health", {}).get("problems", []) if status["running"] else []
        checked = chain(
            _check_settings(context._env),
            _check_agent(runtime.state_dir),
            _check_home(runtime.home),
            _check_payloads(context.bootstrap),
            check_llm(context.bootstrap.llm),
            _check_config(context),
            _check_process(context),
            _check_skills(context),
            check_team(runtime),
            checks(context) if checks else (),
            _check_state_files(damaged),
        )
        findings = show_findings(each_once(problems, checked), as_json=context.arguments.json)
        if path := context.arguments.bundle:
            _bundle.write(Path(path), context, findings, details)
            print(f"Wrote {path}. Read it before you pass it on.", file=sys.stderr)
    return int(has_error(findings))


def _check_settings(env: Variables) -> Iterator[Finding]:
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
        settings = Options(env).settings
    except SettingsError:
        for problem in env.problems:
            yield Finding(
                "variables", "error", problem, "Correct it in the instance's environment."
            )
        return
    yield Finding("variables", "ok", f"instance {settings.instance_id} at {settings.base_url}")
    yield from check_route(settings)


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


def _check_payloads(bootstrap: Bootstrap) -> Iterator[Finding]:
    for problem in bootstrap.problems:
        yield Finding("payloads", "error", problem, "Correct it in ClawManager, and restart.")
    if not bootstrap.problems:
        read = ", ".join(bootstrap._payloads)
        yield Finding("payloads", "ok", f"readable: {read}" if read else "this shell has none")
    env = Variables()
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
        detail = f"{home} holds {size >> 20} MiB, and an import takes at most 500 MiB compressed"
        yield Finding("import size", "warning", detail, "Before an export, prune logs and backups.")


def _check_config(context: Context) -> Iterator[Finding]:
    apply = f"`{context.program} apply"
    try:
        plan = preview_runtime(context)
    except SettingsError:
        detail = "not checked, since this shell lacks the container's variables"
        yield Finding("config", "warning", detail, "Run doctor through kubectl exec.")
        return
    if plan is None:
        detail = f"not checked, since {context.runtime.name} cannot preview its own files"
        yield Finding("config", "warning", detail, f"Run {apply}`, and read what it says.")
        return
    for problem in plan.problems:
        yield Finding("config", "error", problem, f"Mend that, then run {apply}`.")
    for warning in plan.warnings:
        yield Finding("config", "warning", warning, "If that is not meant, put the value back.")
    if plan.changes:
        detail = f"{len(plan.changes)} changes are not applied yet"
        yield Finding("config", "warning", detail, f"See {apply} --dry-run`.")
    elif not (plan.problems or plan.warnings):
        yield Finding("config", "ok", "all that was injected is applied")


def _check_process(context: Context) -> Iterator[Finding]:
    status = context._runtime_status()
    if status.state == "running":
        yield Finding("gateway", "ok", "running" + (f", pid {status.pid}" if status.pid else ""))
    elif status.state == "ready":
        yield Finding("gateway", "ok", "ready; it has no daemon")
    else:
        detail = f"the gateway is not running ({status.detail or status.state})"
        remedy = "Start it from ClawManager. Its output is in the container's log."
        yield Finding("gateway", "error" if status.state == "error" else "warning", detail, remedy)


def _check_skills(context: Context) -> Iterator[Finding]:
    store = context._scanned_store
    for skill in store.skills:
        if problem := store.problems.get(skill.identifier):
            yield Finding("skills", "warning", f"{skill.path}: {problem}", "Mend or remove it.")
    for where in store.problems.keys() - {skill.identifier for skill in store.skills}:
        yield Finding("skills", "error", store.problems[where], "Mend its permissions.")
    if not store.problems:
        yield Finding("skills", "ok", f"{len(store.skills)} found")


def _check_state_files(damaged: list[Path]) -> Iterator[Finding]:
    for path in dict.fromkeys(damaged):
        remedy = "The agent sets it aside when it next reads it, and goes on without it."
        yield Finding("state", "warning", f"{path} is damaged", remedy)
