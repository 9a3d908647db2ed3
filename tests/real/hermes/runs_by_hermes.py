"""Runs in Hermes's Python. Prints each case's runs under Hermes's scheduler, or why we refuse it.

Only the clock and the files are replaced. Between Hermes's steps, the agent does its part.
"""

import json
import random
import sys
from contextlib import nullcontext
from datetime import datetime
from importlib import import_module
from importlib.util import find_spec
from zoneinfo import ZoneInfo

from cron import jobs as hermes

from clawmanager_client.models.bootstrap import Resource
from hermes_agent.tasks import next_runs
from hermes_agent.tasks.mapping import map_task


def runs(case, start, end):
    config = {"schedule": case["schedule"], "payload": {"message": "Hi"}}
    task = map_task(Resource(id=case["number"], key="task", content={"config": config}))
    if task.job is None:
        return task.reasons[0]
    zone, dice = ZoneInfo(case["hermesZone"]), random.Random(case["number"])
    job, now, found = {"id": task.job_id, **task.job}, start, []
    hermes._hermes_now = lambda: datetime.fromtimestamp(now, zone)
    hermes.load_jobs, hermes._jobs_lock = lambda: [job], nullcontext
    hermes.save_jobs = lambda *_, **__: None
    next_runs.start(job, now, zone)
    while shown := next_runs.next_run_of(job, now, zone):
        announced = datetime.fromisoformat(shown).timestamp()
        last = now
        if announced > end:
            break
        # An hour earlier, Hermes's clock may read the same.
        for now in (t for t in (announced - 3590, announced - 1790, announced - 1) if t > last):
            next_runs.unpark(job, now, zone)
            assert not hermes.get_due_jobs(), case
        next_runs.unpark(job, announced + 1, zone)
        due = datetime.fromisoformat(job["next_run_at"]).timestamp()
        now = due + dice.uniform(1, 30)
        assert hermes.get_due_jobs(), case
        found.append(round(due * 1000))
        hermes.advance_next_run(job["id"])
        job.pop("pending_slot", None)  # As 0.22 does when it starts the run.
        next_runs.unpark(job, now, zone)
        assert not hermes.get_due_jobs(), case
        now += dice.uniform(0, 25)
        if dice.random() < 0.9:  # Otherwise the gateway died during the run.
            hermes.mark_job_run(job["id"], True)
        next_runs.unpark(job, now, zone)
    return found


if __name__ == "__main__":
    # At each tick, 0.22 reads its settings and its database of runs, and both are empty here.
    hermes._cron_config_number = lambda _key, default, *_, **__: default
    if find_spec("cron.occurrences"):
        import_module("cron.occurrences").completed_occurrence = lambda *_, **__: False
    request = json.load(sys.stdin)
    span = request["start"] / 1000, request["end"] / 1000
    print(json.dumps([runs(case, *span) for case in request["cases"]]))
