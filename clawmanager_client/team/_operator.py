"""What `team list` and `team cancel` ask of the worker. Hold `work.changed`."""

from clawmanager_client._base.clock import utc_text
from clawmanager_client._base.text import mask_secrets, shorten
from clawmanager_client.team._envelopes import text_of
from clawmanager_client.team._events import Json
from clawmanager_client.team._journal import Assignment
from clawmanager_client.team._work import Work

_LISTED_ENDED = 20


def list_work(work: Work) -> Json:
    known = (a for revisions in work.journal.by_work.values() for a in revisions.values())
    ended = sorted((a for a in known if not a.is_open), key=lambda a: a.ended_at, reverse=True)
    listed = [*(a for a in work.journal.active if a.is_open), *ended[:_LISTED_ENDED]]
    return {"ok": True, "work": list(map(_describe, listed))}


def cancel_work(work: Work, name: str) -> Json:
    found = [a for a in work.journal.active if a.is_open and name in (a.work[1], "/".join(a.work))]
    if not found:
        return {"ok": False, "error": f"no open assignment is called {name}"}
    if len(found) > 1:
        names = ", ".join("/".join(a.work) for a in found)
        return {"ok": False, "error": f"several are called {name}; say which: {names}"}
    work.abort(found[0], "An operator cancelled this assignment.")
    return {"ok": True, "work": [_describe(found[0])]}


def _describe(assignment: Assignment) -> Json:
    return {
        "id": assignment.work[1],
        "root_task": assignment.work[0],
        "revision": assignment.revision,
        "state": assignment.state,
        "started_at": utc_text(assignment.started_at) if assignment.started_at else None,
        "summary": shorten(mask_secrets(assignment.summary or text_of(assignment.envelope)), 100),
    }
