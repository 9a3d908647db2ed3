import errno
import fcntl
import json
import logging
import shutil
import tempfile
import time
from pathlib import Path

import pytest

from clawmanager_client import UnavailableError
from clawmanager_client._base import text as masking
from clawmanager_client._base.backoff import Backoff
from clawmanager_client._base.deadline import Deadline
from clawmanager_client._base.state_file import StateFile, retry_saves, state_problems
from clawmanager_client._base.storage import sweep_temporaries
from clawmanager_client.agent._commands.outbox import make_outcome
from clawmanager_client.agent._core.faults import RepeatedWarning
from clawmanager_client.agent._core.logs import _Formatter, _RotatingFile


def test_a_state_file_is_private_versioned_and_tied_to_its_owner(tmp_path):
    file = StateFile(tmp_path / "a.json", {"instance_id": 1})
    file.save({"x": 1})
    assert (file.path.stat().st_mode & 0o777, json.loads(file.path.read_text())["format"]) == (
        0o600,
        1,
    )
    assert (file.load(dict), file.is_copy) == ({"x": 1}, False)
    assert StateFile(file.path, {"instance_id": 2}).load(dict) is None
    copy = StateFile(shutil.copy(file.path, tmp_path / "b.json"))
    assert (copy.load(dict), copy.is_copy) == ({"x": 1}, True)


@pytest.mark.parametrize("text", ["", '{"format": 1, "ow', "[]", '{"format": "1"}', "\0\0"])
def test_a_damaged_file_is_set_aside(tmp_path, text):
    (tmp_path / "a.json").write_text(text)
    assert StateFile(tmp_path / "a.json").load(dict) is None
    assert (tmp_path / "a.json.damaged").read_text() == text


def test_a_newer_file_is_never_overwritten(tmp_path):
    (tmp_path / "a.json").write_text(newer := '{"format": 2, "other": true}')
    StateFile(tmp_path / "a.json").delete()
    StateFile(tmp_path / "a.json").save({"x": 1})
    assert (tmp_path / "a.json").read_text() == newer
    assert StateFile(tmp_path / "a.json").load(dict) == {"x": 1}


def test_a_day_of_failures_is_capped_jittered_and_a_few_lines(monkeypatch):
    lines, delays, now = [], [], [0.0]
    monkeypatch.setattr(
        logging.getLogger("clawmanager"), "log", lambda *line, **_: lines.append(line)
    )
    backoff, warning = Backoff(cap=30), RepeatedWarning(lambda: now[0])
    while now[0] < 86_400:
        warning.log("down")
        delays.append(backoff.after())
        now[0] += delays[-1]
    assert 15 <= min(delays[7:]) < 16 < 29 < max(delays) <= 30
    assert 2 <= len(lines) <= 8


@pytest.mark.parametrize(("asked", "delay"), [(7, 7), (86_400, 20)])
def test_retry_after_is_honoured_within_reason(asked, delay):
    error = UnavailableError("slow down")
    error.retry_after = asked
    assert Backoff(cap=10).after(error) == delay


def test_an_oversized_result_is_cut_to_fit():
    outcome = make_outcome({"small": 1, "large": "x" * 100_000}, "天" * 100_000)
    assert outcome.result == {"small": 1, "truncated": True}
    assert len(outcome.error.encode()) < 65_535


def test_logs_stay_within_5_mib(tmp_path):
    handler = _RotatingFile(tmp_path / "logs/agent.log")
    handler.setFormatter(_Formatter(as_json=False))
    for _ in range(3000):
        handler.emit(logging.makeLogRecord({"msg": "x" * 5000, "levelname": "INFO"}))
    assert 2 << 20 < sum(path.stat().st_size for path in (tmp_path / "logs").iterdir()) <= 5 << 20


def test_a_wait_is_not_cut_short_while_the_deadlines_clock_stands_still():
    began = time.monotonic()
    Deadline(0.01, clock=lambda: 0).sleep(0.3)
    assert time.monotonic() - began >= 0.3


def test_a_common_password_garbles_no_field_name_and_no_path(monkeypatch):
    monkeypatch.setattr(masking, "_known_secrets", ("hermes",))
    value = {"hermes_process": Path("/config/.hermes"), "error": "the password is hermes"}
    assert masking.scrub(value) == {
        "hermes_process": "/config/.hermes",
        "error": "the password is ***",
    }


def test_all_under_a_secret_name_is_masked(monkeypatch):
    monkeypatch.setattr(masking, "_known_secrets", ())
    masking.register_secrets({"credentials": {"provider": {"key": "sk-123456"}}, "to": "public"})
    assert masking.mask_secrets("sk-123456 public") == "*** public"


def test_the_working_directory_is_no_password(monkeypatch):
    monkeypatch.setattr(masking, "_known_secrets", ())
    shell = {"PWD": "/config", "OLDPWD": "/config/.hermes"}
    masking.register_secrets({**shell, "MYSQL_PWD": "made-up-1", "db": {"pwd": "made-up-2"}})
    text = "/config/.hermes/skills made-up-1 made-up-2"
    assert masking.mask_secrets(text) == "/config/.hermes/skills *** ***"


def test_a_write_survives_a_sweep_just_before_its_lock(tmp_path, monkeypatch):
    def make_and_sweep(*arguments):
        monkeypatch.undo()
        made = tempfile.mkstemp(*arguments)
        sweep_temporaries(tmp_path)
        return made

    monkeypatch.setattr(tempfile, "mkstemp", make_and_sweep)
    StateFile(tmp_path / "state.json").save("kept")
    assert StateFile(tmp_path / "state.json").load(str) == "kept"
    assert [path.name for path in tmp_path.iterdir()] == ["state.json"]


def test_without_locks_a_write_succeeds_and_no_sweep_takes_it(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(fcntl, "flock", refuse)
    file = StateFile(tmp_path / "state.json")
    file.save("kept", before_replace=lambda: sweep_temporaries(tmp_path))
    assert (file.load(str), list(tmp_path.iterdir())) == ("kept", [file.path])


def test_a_save_that_failed_is_shown_and_made_later_with_the_latest_data(tmp_path):
    (obstacle := tmp_path / "team").touch()
    file, data = StateFile(obstacle / "notes.json"), ["first"]
    file.save_eventually(data)
    file.save_eventually([*data, "second"])
    retry_saves(tmp_path)
    assert state_problems(tmp_path) == ["team/notes.json: cannot be written: File exists"]
    obstacle.unlink()
    retry_saves(tmp_path)
    assert (file.load(list), state_problems(tmp_path)) == (["first", "second"], [])


def test_a_file_that_could_not_be_read_is_set_aside_and_not_overwritten(tmp_path):
    (path := tmp_path / "skills.json").symlink_to("skills.json")
    file = StateFile(path)
    assert file.load(list) is None
    assert "cannot be read" in state_problems(tmp_path)[0]
    file.save([1])
    assert (file.load(list), state_problems(tmp_path)) == ([1], [])
    assert (tmp_path / "skills.json.unreadable").is_symlink()
