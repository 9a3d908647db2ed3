"""When a task runs. `tests/real/hermes/test_schedules.py` has thousands more."""

import json
import time
from datetime import UTC, datetime, timedelta

import pytest

from clawmanager_client._base.state_file import StateFile
from clawmanager_client.models.bootstrap import TaskSchedule
from hermes_agent.tasks.jobs_file import _digest
from hermes_agent.tasks.schedule import recurring
from tests.support import injected, llm_env, wait_for, write_tree

DAILY = {"kind": "cron", "expr": "0 9 * * *", "tz": "Asia/Shanghai"}


def task(schedule, message="Hi", **more):
    return injected(
        scheduled_tasks={"t": {"schedule": schedule, "payload": {"message": message}, **more}}
    )


def test_the_users_jobs_and_run_history_survive(home):
    mine, every = {"id": "mine", "anything": 1}, {"kind": "every", "everyMs": 90_000}
    write_tree(home.path, {"cron/jobs.json": json.dumps({"jobs": [mine]})})
    home.apply(task(every, delivery={"mode": "none"}))
    assert (
        0 < datetime.fromisoformat(home.jobs[1]["next_run_at"]).timestamp() - time.time() <= 90.001
    )
    history = {
        "next_run_at": "2030-01-01",
        "last_status": "ok",
        "enabled": False,
        "repeat": {"times": None, "completed": 3},
    }
    write_tree(
        home.path, {"cron/jobs.json": json.dumps({"jobs": [mine, {**home.jobs[1], **history}]})}
    )
    home.apply(
        task(
            every,
            "Changed",
            delivery={"mode": "announce", "channel": "dingtalk-connector", "to": "7"},
        )
    )
    assert home.jobs[1].items() >= {**history, "prompt": "Changed", "deliver": "dingtalk:7"}.items()
    home.apply({})
    assert home.jobs == [mine]


def test_a_one_shot_runs_once(home):
    def at(seconds):
        return {"kind": "at", "at": (datetime.now(UTC) + timedelta(seconds=seconds)).isoformat()}

    home.apply(once := task(at(3600), deleteAfterRun=True))
    assert home.jobs[0]["repeat"] == {"times": 1, "completed": 0}
    write_tree(home.path, {"cron/jobs.json": '{"jobs": []}'})  # As Hermes leaves it after the run.
    home.apply(once)
    home.apply(task(at(-5)))
    assert (home.jobs, home.outcome.tasks["t"].status) == ([], "expired")


@pytest.mark.parametrize(
    "schedule",
    [
        {"kind": "cron", "expr": "61 * * * *"},
        {"kind": "cron", "expr": "daily"},
        {"kind": "cron", "expr": "0 9 30 2 *"},
        {"kind": "cron", "expr": "*/10 * * * * *"},
        {"kind": "cron", "expr": "5/15 * * * *"},
        {**DAILY, "tz": "Mars/Olympus"},
        {**DAILY, "tz": "../../etc/passwd"},
        {**DAILY, "tz": "Asia"},
        {"kind": "every", "everyMs": "often"},
        {"kind": "every"},
        {"kind": "at", "at": 5},
        {},
    ],
)
def test_a_schedule_that_cannot_be_kept_is_an_error(home, schedule):
    assert home.apply(task(schedule)).problems[0].startswith("task t: its ")


def moment(text):
    return datetime.fromisoformat(f"2027-{text}Z")


def short(seconds):
    return f"{datetime.fromtimestamp(seconds, UTC):%m-%dT%H:%M:%S}".removesuffix(":00")


@pytest.mark.parametrize(
    ("fields", "after", "runs"),
    [
        (DAILY, "01-01T00:00", "01-01T01:00 01-02T01:00"),
        ({**DAILY, "tz": "asia/shanghai"}, "01-01T01:00", "01-02T01:00"),
        ({**DAILY, "tz": "-03:30"}, "01-01T00:00", "01-01T12:30"),
        ({"expr": "0 0 9 * * *"}, "01-01T00:00", "01-01T09:00 01-02T09:00"),
        ({"expr": "15 30 9 * * 1-5"}, "01-01T10:00", "01-04T09:30:15"),
        ({"expr": "0 9 * * 5L"}, "01-01T00:00", "01-29T09:00 02-26T09:00"),
        ({"expr": "0 9 15W * *"}, "05-01T00:00", "05-14T09:00 06-15T09:00"),
        ({"expr": "0 9 13 * FRI"}, "01-09T00:00", "01-13T09:00 01-15T09:00"),
        ({"expr": "0 9 13 * +FRI"}, "01-01T00:00", "08-13T09:00"),
        ({"expr": "0 9 1,30 * *"}, "02-02T00:00", "03-01T09:00"),
        ({"expr": "30 2 * * *", "tz": "America/New_York"}, "03-13T12:00", "03-15T06:30"),
        (
            {"expr": "30 1 * * *", "tz": "America/New_York"},
            "11-07T00:00",
            "11-07T05:30 11-08T06:30",
        ),
        ({"expr": "0 * * * *", "staggerMs": 0}, "01-01T00:00", "01-01T01:00"),
        (
            {"kind": "every", "everyMs": 90_000, "anchorMs": 0},
            "01-01T00:01",
            "01-01T00:01:30 01-01T00:03",
        ),
    ],
)
def test_the_next_runs(fields, after, runs):
    schedule = recurring(TaskSchedule(**{"kind": "cron", **fields}), "cm-st-1")
    now = moment(after).timestamp()
    assert [short(now := schedule.next_run(now, None, UTC)) for _ in runs.split()] == runs.split()


def test_tasks_on_the_hour_are_spread_over_five_minutes():
    given = TaskSchedule(kind="cron", expr="0 */2 * * *")
    delays = {recurring(given, f"cm-st-{n}").next_run(3600, None, UTC) - 7200 for n in range(50)}
    assert (len(delays), min(delays) >= 0, 200 < max(delays) < 300) == (50, True, True)


def test_the_agent_sets_each_next_run_and_health_shows_it(home, world):
    def shown():
        return world.runtime()["health"]["scheduled_tasks"]["t"]["next_run_at"]

    write_tree(home.path, {"config.yaml": "timezone: America/New_York\n"})
    world.start(task(DAILY))
    first = datetime.fromisoformat(
        wait_for(lambda: world.runtime().get("health", {}).get("scheduled_tasks") and shown())
    )
    assert (
        first.hour,
        first.minute,
        first == datetime.fromisoformat(home.jobs[0]["next_run_at"]),
    ) == (1, 0, True)
    world.mock.fault("status", status=503)
    now = datetime.now(UTC)  # The user has run it by hand.
    parked = now + timedelta(minutes=home.jobs[0]["schedule"]["minutes"])
    home.edit_job(next_run_at=parked.isoformat(), last_run_at=now.isoformat())
    wait_for(lambda: home.jobs[0]["next_run_at"] < "2400")
    assert datetime.fromisoformat(home.jobs[0]["next_run_at"]) - first in (
        timedelta(0),
        timedelta(1),
    )


@pytest.mark.parametrize(
    "edit", [{"enabled": False}, {"schedule": {"kind": "interval", "minutes": 10**9}}]
)
def test_a_job_that_the_user_has_paused_or_retimed_is_left_alone(home, edit):
    home.apply(task(DAILY))
    home.edit_job(next_run_at="2427-01-01T00:00:00+00:00", **edit)
    before = home.jobs
    home.apply(task(DAILY))
    assert (home.health()["scheduled_tasks"]["t"]["next_run_at"], home.jobs) == ("", before)


@pytest.mark.parametrize(
    ("fields", "now", "planned_by_hermes", "first_run"),
    [
        # Today's run was still to come, and its right hour has passed.
        (DAILY, "01-05T03:00", "01-05T09:00", "01-05T01:00"),
        (DAILY, "01-05T10:00", "01-06T09:00", "01-06T01:00"),
        # Today's has been run, so not again at 14:00.
        ({"tz": "America/New_York"}, "01-05T10:00", "01-06T09:00", "01-06T14:00"),
        (DAILY, "01-05T10:00", "01-05T09:00", "01-05T01:00"),
        ({"tz": "America/New_York"}, "01-05T10:00", "01-05T09:00", "01-05T14:00"),
        (
            {"expr": "0 9,12 * * *", "tz": "America/New_York"},
            "01-05T10:00",
            "01-05T12:00",
            "01-05T17:00",
        ),
        ({"expr": "0 9,12 * * *"}, "01-05T05:00", "01-05T09:00", "01-05T01:00"),
        ({"expr": "*/5 * * * *"}, "01-05T10:01", "01-05T10:05", "01-05T10:05"),
        ({"expr": "0 9 * * 1"}, "01-05T10:00", "01-11T09:00", "01-11T01:00"),
        ({"expr": "0 0 9 * * *"}, "01-05T10:00", "01-09T00:00", "01-06T01:00"),
    ],
)
def test_an_upgrade_neither_repeats_nor_skips_a_run(fields, now, planned_by_hermes, first_run):
    schedule = recurring(TaskSchedule(**{**DAILY, **fields}), "cm-st-1")
    assert (
        short(schedule.take_over(moment(planned_by_hermes), moment(now).timestamp(), UTC))
        == first_run
    )


@pytest.mark.parametrize("user_did", ["nothing", "retime", "pause", "delete"])
def test_a_job_from_the_last_release_keeps_its_history_and_the_users_changes(home, user_did):
    native = {"kind": "cron", "expr": "0 9 * * *", "display": "0 9 * * *"}
    written = {"name": "T", "prompt": "Hi", "model": None, "enabled": True, "deliver": "origin"}
    written |= {"schedule": native, "schedule_display": "0 9 * * *"}
    written["repeat"] = {"times": None, "completed": 0}
    record = {"key": "t", "fields": {name: _digest(value) for name, value in written.items()}}
    state = home.path / "hermes-agent/bootstrap/applied-state.json"
    StateFile(state).save({"jobs.json": {"cm-st-1": record}})
    day = (datetime.now(UTC) + timedelta(hours=15)).date()
    history = {"last_status": "ok", "repeat": {"times": None, "completed": 7}}
    job = {"id": "cm-st-1", **written, **history, "next_run_at": f"{day}T09:00:00+00:00"}
    job |= {
        "retime": {"schedule": {**native, "expr": "0 7 * * *"}},
        "pause": {"enabled": False},
    }.get(user_did, {})
    jobs = [] if user_did == "delete" else [job]
    write_tree(home.path, {"cron/jobs.json": json.dumps({"jobs": jobs})})
    for _ in range(2):
        assert not home.apply(task(DAILY)).problems
        if user_did in ("retime", "delete"):
            assert home.jobs == jobs
        else:
            moved = {**history, "enabled": job["enabled"], "next_run_at": f"{day}T01:00:00+00:00"}
            assert home.jobs[0].items() >= moved.items()


def test_a_new_default_model_takes_the_users_jobs_along_or_health_names_them(home):
    home.apply(llm_env("http://127.0.0.1:9", ["old"]))
    jobs = [
        {"id": "a", "model_snapshot": "old", "provider_snapshot": "custom"},
        {"id": "b", "model_snapshot": "older", "name": "Backup"},
        {"id": "c", "model_snapshot": "old", "model": "own"},
    ]
    write_tree(home.path, {"cron/jobs.json": json.dumps({"jobs": jobs})})
    home.apply(llm_env("http://127.0.0.1:9", ["new"]))
    assert home.jobs == [{**jobs[0], "model_snapshot": "new"}, *jobs[1:]]
    assert home.health()["own_jobs"]["reason"].endswith("changed: Backup")


def test_a_long_list_of_jobs_is_read(home):
    mine = [{"id": str(number), "prompt": "x" * 3000} for number in range(110)]
    write_tree(home.path, {"cron/jobs.json": json.dumps({"jobs": mine})})
    home.apply(task(DAILY))
    home.edit_job(-1, last_status="error", last_error="boom")
    assert "failed: boom" in home.health()["scheduled_tasks"]["t"]["reason"]
    write_tree(home.path, {"cron/jobs.json": "{"})
    assert "is not JSON" in home.health()["scheduled_tasks"]["t"]["reason"]


def test_what_hermes_cannot_do_is_named(home):
    config = {"schedule": {**DAILY, "expr": "0 9 ? * MON"}, "sessionTarget": "main"}
    home.apply(
        injected(scheduled_tasks={"t": {**config, "payload": {"text": "Hi", "thinking": "low"}}})
    )
    reason = home.health()["scheduled_tasks"]["t"]["reason"]
    assert "run every day" in reason
    assert "no use for sessionTarget, payload.thinking" in reason
    home.apply(task({"kind": "cron", "expr": "0 0 9 1 1 * 2020"}, delivery={"mode": "none"}))
    assert home.health()["scheduled_tasks"]["t"] == {
        "status": "expired",
        "reason": "it has no run to come",
        "next_run_at": "",
    }
