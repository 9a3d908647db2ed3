"""Commands, and what becomes of them under faults and restarts."""

import signal
import time
from functools import partial

import psutil

from mock_server.common import Json
from mock_server.grader.trial import Cases, NotApplicable, Trial, in_folder, skill_files

cases = Cases()


def _with_report(command_type: str, field: str, trial: Trial) -> None:
    trial.start()
    command = trial.succeed(command_type)
    requests = [r for r in trial.mock.requests() if r["status"] == 200]
    steps = [r for r in requests if r["command_id"] == command["id"]]
    names = [step["operation"] for step in steps]
    trial.check(
        names == ["nextCommand", "startCommand", "finishCommand"], "start, then finish", names
    )
    between = [
        r["operation"] for r in requests if steps[0]["number"] < r["number"] < steps[-1]["number"]
    ]
    trial.check("reportState" in between, "a state report before the finish", between)
    result = command.get("result", {})
    trial.check(field in result, f"`{field}` in the result", list(result))


for _type, _field in (("collect_system_info", "system_info"), ("health_check", "health")):
    _rule = "Start the command, send a state report, and finish with what was found."
    cases.add(f"commands/{_type}", "required", _rule)(partial(_with_report, _type, _field))


def _full_scan(command_type: str, trial: Trial) -> None:
    trial.write_skill("other")
    trial.start()
    trial.request("reportInventory", "a first inventory")
    mark = trial.mark()
    trial.write_skill("notes")
    trial.succeed(command_type)
    trial.wait(
        lambda: any(
            r["request"].get("mode") == "full" for r in trial.accepted("reportInventory", mark)
        ),
        "a full inventory",
    )
    trial.wait_listed("notes")


for _type in ("sync_skill_inventory", "refresh_skill_inventory"):
    cases.add(f"commands/{_type}", "required", "Run a full scan.")(partial(_full_scan, _type))


@cases.add("commands/unknown-type", "required", "Finish what cannot be done as failed, with why.")
def _unknown_type(trial: Trial) -> None:
    trial.start()
    command = trial.run("no_such_command")
    trial.check(
        command["status"] == "failed" and command.get("error_message"), "failed, with why", command
    )


@cases.add("commands/burst", "recommended", "Poll on until the queue is empty.")
def _burst(trial: Trial) -> None:
    ids = [trial.mock.enqueue("health_check") for _ in range(30)]
    trial.start()
    trial.wait(
        lambda: "finished_at" in trial.command(ids[-1]),
        "30 commands finished sooner than one for each poll interval",
        lambda: f"{len(trial.accepted('finishCommand'))} finished",
        seconds=10,
    )


@cases.add(
    "commands/process-control", "recommended", "Start, restart and stop, or say that they failed."
)
def _process_control(trial: Trial) -> None:
    def live_pid(other_than: int | None = None) -> int | None:
        pid = trial.reported("openclaw_pid")
        return pid if pid and pid != other_than and psutil.pid_exists(pid) else None

    trial.start()
    if (started := trial.run("start_openclaw"))["status"] == "failed":
        for command_type in ("restart_openclaw", "stop_openclaw"):
            trial.run(command_type)
        raise NotApplicable(f"it starts no runtime here: {started.get('error_message')}")
    first = trial.wait(live_pid, "a live pid after a start that succeeded")
    trial.succeed("restart_openclaw")
    second = trial.wait(partial(live_pid, first), "another live pid after a restart")
    trial.succeed("stop_openclaw")
    trial.wait(lambda: not psutil.pid_exists(second), f"process {second} to end after a stop")


@cases.add("commands/reload_config", "recommended", "reload_config succeeds.")
def _reload_config(trial: Trial) -> None:
    trial.start()
    trial.succeed("reload_config")


@cases.add("commands/apply_config_revision", "recommended", "Fetch a revision, and report its id.")
def _revision(trial: Trial) -> None:
    trial.start()
    content = {"schemaVersion": 1, "mode": "manual", "resources": [], "payloads": []}
    trial.succeeded(trial.result(trial.mock.operate("publish_revision", content=content)["id"]))
    trial.wait(
        lambda: trial.reported("current_config_revision_id") == 1, "revision 1 in its reports"
    )


@cases.add("faults/session-expiry", "required", "Register again after a 401.")
def _session_expiry(trial: Trial) -> None:
    trial.start()
    trial.mock.operate("expire_sessions")
    trial.request("heartbeat", "a heartbeat in a new session", after=trial.mark())
    trial.succeed("health_check")


@cases.add("faults/server-restart", "required", "Come back after ClawManager restarts.")
def _server_restart(trial: Trial) -> None:
    trial.start()
    trial.mock.fault("restart", route="heartbeat", count=1, seconds=3, keep_state=False)
    trial.request("register", "a second registration", count=2)
    trial.request("heartbeat", "a heartbeat after it", after=trial.mark())


@cases.add(
    "faults/error-pages", "required", "Retry through a proxy's errors and dropped connections."
)
def _error_pages(trial: Trial) -> None:
    trial.start()
    for kind in ("html", "drop_before", "cut"):
        trial.mock.fault(kind, route="heartbeat", count=1)
    trial.request("heartbeat", "a heartbeat after the faults", after=trial.mark(), count=2)


@cases.add("faults/down-at-start", "recommended", "The first inventory follows an outage at start.")
def _down_at_start(trial: Trial) -> None:
    trial.write_skill("notes")
    trial.mock.fault("restart", route="register", count=1, seconds=2)
    trial.launch()
    trial.wait_listed("notes")


@cases.add("faults/refused-token", "recommended", "Register at most 10 times in the first minute.")
def _refused_token(trial: Trial) -> None:
    def attempts() -> list[Json]:
        return trial.mock.requests("register")

    agent = trial.launch(CLAWMANAGER_AGENT_BOOTSTRAP_TOKEN="agt_boot_refused")
    minute_ends = trial.wait(attempts, "a registration")[0]["at"] + 60
    trial.wait(
        lambda: attempts()[10:] or time.time() > minute_ends or agent.exit_code is not None,
        "a minute to pass",
        seconds=70,
    )
    count = sum(attempt["at"] <= minute_ends for attempt in attempts())
    trial.check(count <= 10, "at most 10 attempts", f"{count} so far")


def _retried(route: str, trial: Trial) -> None:
    trial.start()
    trial.mock.fault("status", route=route, count=1)
    trial.succeed("health_check")


for _route in ("start", "finish"):
    _rule = f"A command survives a 500 on its {_route}, since it is never delivered again."
    cases.add(f"faults/{_route}-fails-once", "recommended", _rule)(partial(_retried, _route))


@cases.add("faults/hung-report", "recommended", "A hung state report does not stop heartbeats.")
def _hung_report(trial: Trial) -> None:
    trial.start()
    trial.mock.fault("hang", route="reportState")
    hung = trial.wait(lambda: [r for r in trial.mock.requests() if r["fault"]], "a state report")[0]
    trial.request(
        "heartbeat", "2 heartbeats within 25 s", after=hung["number"], count=2, seconds=25
    )


@cases.add("restarts/stored-session", "required", "Store the session, and use it after a restart.")
def _stored_session(trial: Trial) -> None:
    agent = trial.start()
    trial.request("heartbeat", "a second heartbeat", count=2)
    agent.stop()
    trial.start()
    count = len(trial.accepted("register"))
    trial.check(count == 1, "one registration", f"{count} registrations")


@cases.add(
    "restarts/provenance", "recommended", "After a restart, an installed skill is still injected."
)
def _provenance(trial: Trial) -> None:
    agent = trial.start()
    trial.install("weather")
    agent.stop()
    mark = trial.mark()
    trial.start()
    trial.request("reportInventory", "an inventory", after=mark)
    sources = {key: skill["source_type"] for key, skill in trial.listed().items()}
    trial.check(sources == {"weather": "injected_by_clawmanager"}, "weather, injected", sources)


def _interrupted(number: signal.Signals, trial: Trial) -> None:
    agent = trial.start()
    trial.mock.fault("hang", route="startCommand")
    payload = trial.mock.add_skill(in_folder("weather", skill_files("weather")))
    command_id = trial.mock.enqueue("install_skill", payload)
    trial.wait(lambda: trial.mock.requests("startCommand"), "the command to be started")
    agent.stop(number)
    trial.mock.fault("none")
    trial.start()
    if trial.result(command_id)["status"] == "succeeded":
        trial.check_files("weather", skill_files("weather"), "the skill on disk, as it succeeded")


for _signal in (signal.SIGTERM, signal.SIGKILL):
    _rule = f"A command that {_signal.name} interrupts still gets a true result."
    cases.add(f"restarts/{_signal.name.lower()}", "recommended", _rule)(
        partial(_interrupted, _signal)
    )
