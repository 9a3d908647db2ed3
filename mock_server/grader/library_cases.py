"""That an attached skill stays listed, and that the user's library is safe.

The server of July 2026 punishes these faults. Each case also looks at what the agent sent, so that
it finds the fault in the dialects that forgive it.
"""

from mock_server.common import Json
from mock_server.dialects import RULES
from mock_server.grader.trial import Cases, NotApplicable, Trial, in_folder, skill_files

cases = Cases()


def _add(trial: Trial, name: str, text: str = "From the library.") -> Json:
    return trial.mock.add_skill(in_folder(name, skill_files(name, text)))


def _attach(trial: Trial, payload: Json, action: str = "attach_skill") -> Json:
    return trial.mock.operate(action, skill_id=int(payload["skill_id"].removeprefix("skill_")))


def _check_kept(trial: Trial, name: str, since: int) -> None:
    reports = (report["request"] or {} for report in trial.accepted("reportInventory", since))
    for report in (report for report in reports if report.get("mode") != "incremental"):
        names = [skill.get("identifier") for skill in report.get("skills") or []]
        trial.check(name in names, f"{name} in every full inventory", names)
    trial.wait_listed(name)


def _check_library(trial: Trial, payload: Json) -> None:
    now = _attach(trial, payload)["payload"]
    trial.check(now == payload, "the library's skill as it was", "an upload replaced its version")


@cases.add("attach/at-creation", "recommended", "No full inventory omits a skill that is queued.")
def _at_creation(trial: Trial) -> None:
    commands = [_attach(trial, _add(trial, name)) for name in ("weather", "notes")]
    trial.start()
    for command in commands:
        trial.succeeded(trial.result(command["id"]))
    trial.request("reportInventory", "an inventory")
    for name in ("weather", "notes"):
        _check_kept(trial, name, 0)


@cases.add("attach/behind-a-detach", "recommended", "Reporting a removal spares a queued attach.")
def _behind_a_detach(trial: Trial) -> None:
    old, new = _add(trial, "old"), _add(trial, "new")
    trial.start()
    trial.succeeded(trial.result(_attach(trial, old)["id"]))
    trial.mock.fault("delay", route="startCommand", count=1, seconds=1)  # Time to queue both.
    _attach(trial, old, "detach_skill")
    command, mark = _attach(trial, new), trial.mark()
    trial.succeeded(trial.result(command["id"]))
    _check_kept(trial, "new", mark)


@cases.add("attach/again-at-once", "recommended", "An uninstall does not undo a later attach.")
def _again_at_once(trial: Trial) -> None:
    if not RULES[trial.dialect].repeats_skill_commands:
        raise NotApplicable("this dialect sends no second install")
    payload = _add(trial, "weather")
    trial.start()
    trial.succeeded(trial.result(_attach(trial, payload)["id"]))
    trial.mock.fault("delay", route="startCommand", count=1, seconds=1)
    _attach(trial, payload, "detach_skill")
    command, mark = _attach(trial, payload), trial.mark()
    trial.succeeded(trial.result(command["id"]))
    trial.settle()
    trial.check_files("weather", skill_files("weather", "From the library."), "the skill on disk")
    _check_kept(trial, "weather", mark)


@cases.add("inventory/brief-absence", "recommended", "A folder that is away for 4 s stays listed.")
def _brief_absence(trial: Trial) -> None:
    trial.write_skill("notes")
    trial.start()
    trial.wait_listed("notes")
    trial.settle()
    mark = trial.mark()
    aside = (trial.skills / "notes").rename(trial.scratch / "aside")
    trial.request("heartbeat", "heartbeats meanwhile", after=mark, count=5)
    aside.rename(trial.skills / "notes")
    trial.succeed("sync_skill_inventory")
    _check_kept(trial, "notes", mark)


@cases.add("library/namesake", "recommended", "A local skill never replaces its library namesake.")
def _namesake(trial: Trial) -> None:
    payload = _add(trial, "report")
    trial.write_skill("report", skill_files("report", "The user's own."))
    trial.start()
    trial.request("reportInventory", "an inventory")
    trial.settle()
    _check_library(trial, payload)


@cases.add("library/edited-copy", "recommended", "An edited copy never replaces the library's.")
def _edited_copy(trial: Trial) -> None:
    trial.start()
    payload = trial.install("weather")
    trial.write_skill("weather", skill_files("weather", "Edited."))
    trial.succeed("sync_skill_inventory")
    trial.wait(
        lambda: trial.wait_listed("weather")["observed_hash"] != payload["content_md5"],
        "the edit to be reported",
    )
    trial.settle()
    _check_library(trial, payload)


@cases.add(
    "library/old-copy", "recommended", "Collecting an old copy does not roll the library back."
)
def _old_copy(trial: Trial) -> None:
    trial.start()
    old = trial.install("weather")
    new = _add(trial, "weather", "Version 2.")
    collect = {**old, "identifier": "weather", "source": "injected_by_clawmanager"}
    trial.run("collect_skill_package", collect)
    _check_library(trial, new)


@cases.add("library/no-duplicates", "recommended", "A library skill's namesake keeps one row.")
def _no_duplicates(trial: Trial) -> None:
    def rows_of(text: str) -> list[int]:
        trial.write_skill("report", skill_files("report", text))
        trial.succeed("sync_skill_inventory")
        trial.settle()
        trial.wait(lambda: len(trial.listed()) == 1, "one row", lambda: list(trial.listed()))
        return [row["skill_id"] for row in trial.listed().values()]

    _add(trial, "report")
    trial.start()
    rows = [rows_of(f"Draft {number}.") for number in (1, 2)]
    trial.check(rows[0] == rows[1], "the same row after an edit", f"skills {rows}")


@cases.add("library/bundled-names", "recommended", "Hermes's own skills leave their names free.")
def _bundled_names(trial: Trial) -> None:
    trial.write_skill("research/arxiv", skill_files("arxiv"))
    (trial.skills / ".bundled_manifest").write_text("arxiv:0123456789abcdef0123456789abcdef\n")
    trial.start()
    if not trial.mock.inspect()["agent"]["agent_id"].startswith("hermes"):
        raise NotApplicable("its agent id is not Hermes's")
    trial.wait(trial.listed, "the skill to be listed")
    trial.settle()
    trial.check("arxiv" not in trial.listed(), "a name such as research/arxiv", "the key arxiv")
