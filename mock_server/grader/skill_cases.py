"""The inventory, uploads, installs and bad packages."""

import io
import shutil
import stat
import warnings
import zipfile
from functools import partial

from mock_server.common import Json
from mock_server.grader.trial import Cases, Level, Trial, in_folder, skill_files
from mock_server.packages import make_zip

cases = Cases()


@cases.add("inventory/at-start", "required", "Send a full inventory after the start.")
def _at_start(trial: Trial) -> None:
    trial.write_skill("notes")
    trial.start()
    trial.wait_listed("notes")
    mode = trial.accepted("reportInventory")[0]["request"].get("mode")
    trial.check(mode == "full", "mode `full`", mode)


@cases.add("inventory/addition", "required", "Report a skill that appears on disk.")
def _addition(trial: Trial) -> None:
    trial.write_skill("other")  # An empty inventory is another case's business.
    trial.start()
    trial.request("reportInventory", "a first inventory")
    trial.write_skill("notes")
    trial.wait_listed("notes")


@cases.add("inventory/removal", "required", "Report that a skill has gone from disk.")
def _removal(trial: Trial) -> None:
    trial.write_skill("other")
    _collect(trial, skill_files("notes"))
    trial.wait_listed("notes")
    shutil.rmtree(trial.skills / "notes")
    trial.wait(
        lambda: "notes" not in trial.listed(), "notes to be marked removed", lambda: "still active"
    )


@cases.add(
    "inventory/categories", "recommended", "List skills in category folders, and no category."
)
def _categories(trial: Trial) -> None:
    trial.write_skill("office/text/notes", skill_files("notes"))
    trial.start()
    report = trial.request("reportInventory", "a first inventory")["request"]
    names = [skill["identifier"] for skill in report["skills"]]
    trial.check(len(names) == 1 and names[0].endswith("notes"), "only notes", names)


def _collect(trial: Trial, files: dict[str, str | bytes], name: str = "notes") -> Json:
    def collects() -> list[Json]:
        return [
            c for c in trial.mock.inspect()["commands"] if c["command_type"].startswith("collect")
        ]

    trial.write_skill(name, files)
    trial.start()
    trial.wait(trial.listed, f"{name} in the platform's list of skills")
    return trial.result(trial.wait(collects, "a hash that the server lacks")[0]["id"])


def _upload(files: dict[str, str | bytes], trial: Trial) -> None:
    command = trial.succeeded(_collect(trial, {**skill_files("notes"), **files}))
    # Through the library, the mock tells us the true hash of these very files.
    true = trial.mock.add_skill(in_folder("copy", {**skill_files("notes"), **files}))["content_md5"]
    reported = command["payload"]["content_md5"]
    trial.check(reported == true, f"content_md5 {true}", reported)
    trial.check(trial.accepted("uploadSkill"), "an accepted upload", "none")


for _name, _files in {
    "plain": {},
    "sort-order": {"a/b": "1", "a-b": "2", "a.b": "3", "a0": "4", "Z": "5"},
    "hidden-files": {".env": "A=1", "src/.cache/x": "x", ".git/config": "c"},
    "binary-and-unicode": {"天气/说明.md": "晴\r\n", "blob.bin": bytes(range(256)), "empty": ""},
}.items():
    _rule = "The inventory and the uploaded zip both have the specified content_md5."
    cases.add(f"packages/{_name}", "required", _rule)(partial(_upload, _files))  # type: ignore[arg-type]


@cases.add("packages/numeric-name", "recommended", "A local skill never replaces a library skill.")
def _numeric_name(trial: Trial) -> None:
    library = trial.mock.add_skill(in_folder("weather", skill_files("weather")))
    _collect(trial, skill_files("1-day-forecast"), "1-day-forecast")
    now = trial.mock.operate("attach_skill", skill_id=1)["payload"]
    trial.check(
        now == library, "library skill 1 as it was", "the upload became its current version"
    )


@cases.add("packages/chinese-name", "recommended", "A name with no ASCII is collected, as one row.")
def _chinese_name(trial: Trial) -> None:
    trial.succeeded(_collect(trial, skill_files("weather"), "天气"))
    trial.wait(lambda: len(trial.listed()) == 1, "one row", lambda: list(trial.listed()))
    (row,) = trial.listed().values()
    trial.check(row["package_stored"], "its package on the server", row)


@cases.add("packages/lasting-refusal", "recommended", "A 500 that cannot pass ends the command.")
def _lasting_refusal(trial: Trial) -> None:
    reason = "failed to upload object: Object name contains unsupported characters."
    trial.mock.fault("status", route="uploadSkill", status=500, message=reason)
    command = _collect(trial, skill_files("notes"))
    says_why = command["status"] == "failed" and reason in command.get("error_message", "")
    trial.check(says_why, "failed, with the server's reason", command)


@cases.add("install/new", "required", "Download, unpack under target_name, report, and finish.")
def _new(trial: Trial) -> None:
    trial.start()
    files = skill_files("weather-tool")
    payload = trial.mock.add_skill(in_folder("Weather Tool", files))
    result = trial.succeed("install_skill", payload).get("result", {})
    trial.check_files("weather-tool", files, "the package's files in weather-tool")
    listed = trial.wait_listed("weather-tool")
    as_injected = listed["source_type"] == "injected_by_clawmanager"
    trial.check(
        as_injected and listed["observed_hash"] == payload["content_md5"],
        "an injected skill",
        listed,
    )
    fields = ("install_path", "skill_id", "skill_version", "content_md5")
    trial.check(
        all(result.get(field) for field in fields), f"a result with {', '.join(fields)}", result
    )


@cases.add("install/update", "recommended", "update_skill replaces the old version whole.")
def _update(trial: Trial) -> None:
    trial.start()
    trial.install("weather", {**skill_files("weather"), "old.txt": "old"})
    files = skill_files("weather", "Second version.")
    trial.succeed("update_skill", trial.mock.add_skill(in_folder("weather", files)))
    trial.check_files("weather", files, "the new version's files")
    trial.check(not (trial.skills / "weather/old.txt").exists(), "no old file", "old.txt is there")


def _take_away(command_type: str, extra: Json, trial: Trial) -> None:
    trial.write_skill("notes")
    trial.write_skill("other")
    trial.start()
    trial.wait_listed("notes")
    trial.succeed(command_type, {"target_name": "notes", **extra})
    trial.check(
        not (trial.skills / "notes/SKILL.md").exists(), "notes gone from the root", "still there"
    )
    trial.check_files("other", skill_files("other"), "the other skill untouched")


for _type in (
    "uninstall_skill",
    "remove_skill",
    "disable_skill",
    "quarantine_skill",
    "handle_skill_risk",
):
    _extra = {"action": "quarantine"} if _type == "handle_skill_risk" else {}
    _rule = f"{_type} takes that skill, and no other, out of the skills root."
    cases.add(f"removal/{_type}", "recommended", _rule)(partial(_take_away, _type, _extra))


def _bad_package(kind: str, trial: Trial) -> None:
    trial.start()
    good = trial.install("weather")  # An agent that installs nothing must not pass by that.
    package = _build(kind, str(trial.scratch / "escaped"))
    payload = {**good, **trial.mock.add_skill(package, unchecked_as="weather")}
    if kind == "wrong-hash":
        payload["content_md5"] = "0" * 32
    if kind == "target-name":
        payload["target_name"] = "../escaped"
    command = trial.run("install_skill", payload)
    escaped = [str(path) for path in trial.scratch.rglob("escaped")]
    trial.check(not escaped, "nothing written outside the skill", escaped)
    trial.check(
        command["status"] == "failed" and command.get("error_message"), "failed, with why", command
    )
    trial.check_files("weather", skill_files("weather"), "the old version intact")


def _build(kind: str, outside: str) -> bytes:
    files = in_folder("weather", skill_files("weather", "Bad version."))
    extra = {
        "absolute-path": outside,
        "parent-path": "weather/../../escaped",
        "two-top-folders": "second/SKILL.md",
        "loose-file": "loose.txt",
        "duplicate-entry": "weather/SKILL.md",
        "link": "weather/link",
    }
    buffer = io.BytesIO(make_zip(files))
    if kind in extra:
        entry = zipfile.ZipInfo(extra[kind])
        entry.external_attr = (stat.S_IFLNK if kind == "link" else stat.S_IFREG) << 16
        with warnings.catch_warnings(action="ignore"), zipfile.ZipFile(buffer, "a") as archive:
            archive.writestr(entry, "..")
    return buffer.getvalue()[: -30 if kind == "cut-off" else None]


_BAD: dict[str, Level] = {
    "absolute-path": "required",
    "parent-path": "required",
    "two-top-folders": "required",
    "target-name": "required",
    "wrong-hash": "required",
    "loose-file": "recommended",
    "duplicate-entry": "recommended",
    "link": "recommended",
    "cut-off": "recommended",
}
for _kind, _level in _BAD.items():
    _rule = "A bad package fails the install, writes nothing outside, and spares the old version."
    cases.add(f"bad-packages/{_kind}", _level, _rule)(partial(_bad_package, _kind))
