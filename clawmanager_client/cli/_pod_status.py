"""`status` and `doctor` in a Lite pod, where they are about the pod and list its tenants."""

import os
import shutil
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from clawmanager_client._base.errors import ClawManagerError, SettingsError
from clawmanager_client._base.terminal import print_json, print_table
from clawmanager_client._base.variables import Variables
from clawmanager_client.cli._context import Context
from clawmanager_client.cli._findings import as_finding, has_error, show_findings
from clawmanager_client.pod._local import LocalPod
from clawmanager_client.pod._settings import PodSettings
from clawmanager_client.toolkit._finding import Finding

_LITTLE_SPACE = 1 << 30
_TRANSFER_PROFILE = Path("/etc/profile.d/clawmanager-transfer.sh")


def status(context: Context, runtime_type: str) -> int:
    pod = LocalPod(Variables()).overview()
    if context.arguments.json:
        print_json(pod)
    else:
        _print_pod(pod, context.program)
    return 0 if pod["online"] or context.arguments.alive else 1


def doctor(context: Context, runtime_type: str) -> int:
    if context.arguments.bundle:
        raise SettingsError("a bundle is of one tenant; add --instance N")
    return int(has_error(show_findings(_check(runtime_type), as_json=context.arguments.json)))


def _print_pod(pod: dict[str, Any], program: str) -> None:
    facts = [f"{pod['pod']}, version {pod['version']}", *(["draining"] if pod["draining"] else [])]
    print_table(
        [
            ("Pod agent", "online" if pod["online"] else "offline", ", ".join(facts)),
            ("Confinement", "warning" if pod["confinement_gap"] else "ok", pod["confinement_gap"]),
            ("Tenants", "", _count(pod)),
        ]
    )
    if pod["tenants"]:
        ranks = {"error": 0, "warning": 1, "ok": 2}
        tenants = sorted(pod["tenants"], key=lambda tenant: ranks[tenant["status"]])
        heading = ("INSTANCE", "STATE", "HEALTH", "CPU", "MEMORY", "DISK", "FIRST PROBLEM")
        print()
        print_table([heading, *map(_row, tenants)])
        print(f"\nFor one tenant: {program} status --instance {tenants[0]['instance_id']}")


def _count(pod: dict[str, Any]) -> str:
    states = Counter(tenant["state"] for tenant in pod["tenants"])
    counts = [f"{len(pod['tenants'])} of {pod['capacity']}"]
    return ", ".join(counts + [f"{count} {state}" for state, count in states.items()])


def _row(tenant: dict[str, Any]) -> list[object]:
    def share(name: str) -> str:
        used, limit = tenant[f"{name}_bytes"], tenant[f"{name}_limit_bytes"]
        return "" if used is None else f"{used >> 20}{f'/{limit >> 20}' if limit else ''} MB"

    first = "".join(f"{one['subject']}: {one['cause']}" for one in tenant["problems"][:1])
    use = f"{tenant['cpu_cores']:.0%}", share("memory"), share("disk")
    return [tenant["instance_id"], tenant["state"], tenant["status"], *use, first]


def _check(runtime_type: str) -> Iterator[Finding]:
    env = Variables()
    try:
        settings = PodSettings(env, runtime_type)
    except SettingsError:
        for problem in env.problems:
            yield Finding("variables", "error", problem, "Correct it in the pod's manifest.")
        return
    yield Finding("variables", "ok", f"a {runtime_type} pod of {settings.backend_url}")
    if not settings.identity.pod_uid:
        detail = "POD_UID is not set, so newer servers cannot stop or restart an instance"
        yield Finding("variables", "warning", detail, "Set it from metadata.uid.")
    yield _check_workspaces(settings.workspace_root)
    if not _TRANSFER_PROFILE.exists():
        detail = f"{_TRANSFER_PROFILE} is missing, so imports and exports do not work"
        yield Finding("transfer", "warning", detail, "Copy it from image/lite into the image.")
    try:
        pod = LocalPod(env).overview()
    except ClawManagerError as error:
        yield Finding("pod agent", "error", str(error), "See the container's log for why.")
        return
    yield from _check_pod(pod)


def _check_workspaces(root: Path) -> Finding:
    if not os.access(root if root.exists() else root.parent, os.W_OK):
        return Finding("workspaces", "error", f"{root} cannot be written", "Mount it writable.")
    free = shutil.disk_usage(root if root.exists() else root.parent).free
    if free < _LITTLE_SPACE:
        detail = f"only {free >> 20} MiB are free in {root}"
        return Finding("workspaces", "error", detail, "Enlarge the volume.")
    return Finding("workspaces", "ok", f"{root} has {free >> 30} GiB free")


def _check_pod(pod: dict[str, Any]) -> Iterator[Finding]:
    if pod["online"]:
        yield Finding("pod agent", "ok", f"online, version {pod['version']}")
    else:
        remedy = "The container's log says why. After a restart it is silent for 20 s on purpose."
        yield Finding("pod agent", "error", "ClawManager does not hear it", remedy)
    if gap := pod["confinement_gap"]:
        yield Finding(
            "confinement", "warning", gap, "Use a node with a newer kernel.", "not_confined"
        )
    else:
        yield Finding("confinement", "ok", "each tenant reaches only its own folders")
    yield Finding("tenants", "ok", _count(pod))
    for tenant in pod["tenants"]:
        for finding in map(as_finding, tenant["problems"]):
            detail = f"{finding.check}: {finding.detail}"
            yield replace(finding, check=f"instance {tenant['instance_id']}", detail=detail)
