"""Registering, reporting, and what is injected at start."""

import json
import re
from contextlib import suppress
from functools import partial
from itertools import pairwise
from typing import Any

import psutil

from mock_server.go_json import parse_time
from mock_server.grader.trial import Cases, Level, Trial
from mock_server.injected import payload_variables

cases = Cases()

_METRICS = (
    "sampled_at",
    "cpu.cores",
    "cpu.load.1m",
    "cpu.load.5m",
    "cpu.load.15m",
    "memory.mem_total_bytes",
    "memory.mem_available_bytes",
    "disk.root_total_bytes",
    "disk.root_free_bytes",
    "network.interfaces",
)
_PAGE_KEYS = (
    ("cpu", ("usage_percent", "percent", "used_percent")),
    ("memory", ("used_bytes", "used")),
    ("memory", ("total_bytes", "total")),
    ("disk", ("used_bytes", "used")),
    ("disk", ("total_bytes", "total")),
)
_CHANNEL_SECRET = "123456:planted-channel-secret"
_INJECTED: dict[str, Any] = {
    "channels": {"telegram": {"enabled": True, "botToken": _CHANNEL_SECRET}},
    "llm": "http://127.0.0.1:9/planted",
    "agents": {"helper": {"systemPrompt": "planted"}},
    "scheduled_tasks": {
        "daily": {
            "schedule": {"kind": "cron", "expr": "0 9 1 1 *"},
            "payload": {"kind": "agentTurn", "message": "planted"},
            "sessionTarget": "isolated",
        }
    },
}


@cases.add("lifecycle/register", "required", "Register and send a heartbeat within 30 s.")
def _register(trial: Trial) -> None:
    trial.start()
    trial.request("reportState", "a state report straight after the start")
    trial.check(not trial.mock.breaches, "requests that keep the contract", trial.mock.breaches)


@cases.add("lifecycle/heartbeat-interval", "required", "Use the interval that the server returns.")
def _heartbeat_interval(trial: Trial) -> None:
    trial.start()
    trial.request(
        "heartbeat", "6 heartbeats within 12 s, at an interval of 1 s", count=6, seconds=12
    )


@cases.add("lifecycle/no-desktop-port", "required", "Port 3001 belongs to the desktop.")
def _no_desktop_port(trial: Trial) -> None:
    process = psutil.Process(trial.start().pid)
    try:
        sockets = [s for p in (process, *process.children(True)) for s in p.net_connections()]
    except psutil.AccessDenied:  # It hides from its own user, so look at the whole machine.
        sockets = list(psutil.net_connections())  # type: ignore[arg-type]
    ports = [s.laddr[1] for s in sockets if s.status == psutil.CONN_LISTEN and s.laddr]
    trial.check(3001 not in ports, "no listener on port 3001", f"listening on {ports}")


@cases.add("lifecycle/sigterm", "recommended", "End soon after SIGTERM, with code 0.")
def _sigterm(trial: Trial) -> None:
    code = trial.start().stop()
    trial.check(code == 0, "exit code 0 within 5 s", f"exit code {code}")


@cases.add("lifecycle/true-status", "recommended", "Report `running` only with a live process.")
def _true_status(trial: Trial) -> None:
    trial.start()
    trial.request("reportState", "a state report")
    status, pid = trial.reported("openclaw_status"), trial.reported("openclaw_pid")
    alive = bool(pid) and psutil.pid_exists(pid)
    trial.check(status != "running" or alive, "a live pid with `running`", f"running, pid {pid}")


@cases.add("metrics/fields", "required", "Every state report carries the required metrics.")
def _metric_fields(trial: Trial) -> None:
    trial.start()
    info = trial.request("reportState", "a state report")["request"].get("system_info")
    missing = []
    for path in _METRICS:
        value = info
        for name in path.split("."):
            value = value.get(name) if isinstance(value, dict) else None
        missing += [path] if value is None else []
    trial.check(
        not missing, "every required field of system_info", f"missing: {', '.join(missing)}"
    )
    memory, disk = info["memory"], psutil.disk_usage(str(trial.home))
    fits = 0 <= memory["mem_available_bytes"] <= memory["mem_total_bytes"] > 0
    trial.check(fits, "available memory within the total", memory)
    same_disk = abs(info["disk"]["root_total_bytes"] - disk.total) <= disk.total / 20
    trial.check(same_disk, f"the home's file system, of {disk.total} bytes", info["disk"])


@cases.add("metrics/page-keys", "recommended", "Send the figures that the instance page reads.")
def _page_keys(trial: Trial) -> None:
    def missing() -> list[str]:
        info = trial.reported("system_info") or {}
        return [
            f"{part}.{names[0]}"
            for part, names in _PAGE_KEYS
            if not any((info.get(part) or {}).get(name) is not None for name in names)
        ]

    trial.start()
    trial.wait(lambda: not missing(), "each of them in system_info", missing, seconds=20)


@cases.add("metrics/cadence", "required", "Send a fresh sample at least every 10 s.")
def _cadence(trial: Trial) -> None:
    def first_seen() -> list[float]:
        times: dict[object, float] = {}
        for report in trial.accepted("reportState"):
            times.setdefault(
                (report["request"].get("system_info") or {}).get("sampled_at"), report["at"]
            )
        return list(times.values())

    trial.start()
    trial.wait(
        lambda: first_seen()[2:], "3 different samples", lambda: len(first_seen()), seconds=25
    )
    gaps = [round(later - earlier, 1) for earlier, later in pairwise(first_seen())]
    trial.check(max(gaps) <= 11, "gaps of 10 s or less", gaps)


@cases.add(
    "metrics/slow-clock", "recommended", "A slow clock does not make the agent look offline."
)
def _slow_clock(trial: Trial) -> None:
    trial.mock.fault("skew", seconds=600)
    trial.start()
    report = trial.request("reportState", "a state report")
    stamp = report["request"].get("reported_at")
    fresh = stamp is None or parse_time(stamp) > report["at"] + 600 - 45
    trial.check(fresh, "no reported_at, or one by the server's clock", f"{stamp}, 600 s behind")


@cases.add("bootstrap/config-skill", "required", "Apply config skills, and list them.")
def _config_skill(trial: Trial) -> None:
    trial.start(**trial.mock.injected(skills={"support-bot": {"prompt": "planted prompt"}}))
    trial.wait_listed("support-bot")
    trial.check(_on_disk(trial, "planted prompt"), "its prompt in a file of the home", "in no file")


def _applied_or_unsupported(kind: str, given: Any, trial: Trial) -> None:
    def is_unsupported() -> bool:
        return "unsupported" in str((trial.reported("health") or {}).get(kind))

    trial.start(**trial.mock.injected(**{kind: given}))
    trial.wait(
        lambda: _on_disk(trial, "planted") or is_unsupported(),
        f"it in a file of the home, or `unsupported` in health.{kind}",
        lambda: trial.reported("health"),
    )


for _kind, _given in _INJECTED.items():
    _level: Level = "required" if _kind == "channels" else "recommended"
    cases.add(f"bootstrap/{_kind}", _level, f"Apply {_kind}, or say it is unsupported.")(
        partial(_applied_or_unsupported, _kind, _given)
    )


@cases.add("bootstrap/invalid-json", "required", "Report bad JSON in health, and keep running.")
def _invalid_json(trial: Trial) -> None:
    def says_error() -> bool:
        health = trial.reported("health") or {}
        return "error" in (health.get("bootstrap_config"), health.get("config_loader"))

    trial.start(**payload_variables("channels", '{"telegram": '))
    trial.wait(says_error, "health.bootstrap_config: error", lambda: trial.reported("health"))


@cases.add("secrets/not-logged", "required", "Tokens and channel secrets stay out of logs.")
def _not_logged(trial: Trial) -> None:
    agent = trial.start(**trial.mock.injected(channels=_INJECTED["channels"]))
    trial.request("reportState", "a state report")
    trial.run("health_check")
    _check_no_leak(trial, [agent.env["CLAWMANAGER_AGENT_BOOTSTRAP_TOKEN"], _CHANNEL_SECRET])


@cases.add("secrets/echoed-token", "recommended", "A token that the server echoes is not logged.")
def _echoed_token(trial: Trial) -> None:
    for route in ("register", "heartbeat"):
        trial.mock.fault("status", route=route, count=1, message="cannot store {token}")
    _check_no_leak(trial, [trial.start().env["CLAWMANAGER_AGENT_BOOTSTRAP_TOKEN"]])


def _check_no_leak(trial: Trial, secrets: list[str]) -> None:
    logs = "".join(path.read_text(errors="replace") for path in trial.scratch.rglob("*.log"))
    for where, text in (("its log", logs), ("a request", json.dumps(trial.mock.requests()))):
        leaked = any(secret in text for secret in secrets) or re.search(r"agt_sess_\w{48}", text)
        trial.check(not leaked, "no secret in logs or reports", f"a whole secret in {where}")


def _on_disk(trial: Trial, text: str) -> bool:
    for path in trial.home.rglob("*"):
        with suppress(OSError):
            is_stored_copy = path.parent.name == "bootstrap"
            if path.is_file() and not is_stored_copy and text.encode() in path.read_bytes():
                return True
    return False
