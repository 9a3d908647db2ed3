"""What the model is told."""

import json
from collections.abc import Sequence

from clawmanager_client.team._envelopes import text_of
from clawmanager_client.team._journal import Assignment
from clawmanager_client.team._settings import TeamSettings

INTERRUPTED = "Your last turn on this was interrupted. See what is done already, and go on."
REMINDER = (
    "Your last turn ended without a call of team_complete_task, so nobody has received a result. "
    "Call it now, with the status failed if the work is not done."
)
REISSUED = "You were given this before, and it ended so: {summary}"
REJECTED = (
    "The server rejected your result ({reason}). Mend that, and call team_complete_task again."
)


def prompt(
    settings: TeamSettings,
    assignment: Assignment,
    folder: str,
    notes: Sequence[str],
    earlier: Assignment | None,
) -> str:
    envelope, sender = assignment.envelope, assignment.envelope.from_ or "the Team"
    if assignment.is_question:
        task = f"{sender} has a question. It is no assignment. Answer with team_send."
    else:
        task = (
            f"{sender} has given you the assignment {assignment.work[1]}, revision "
            f"{assignment.revision}. Only a call of team_complete_task delivers a result or a "
            "failure. Nobody reads what you say otherwise, and nobody can answer you. Put files "
            f"in {folder} with team_artifact_write, and name them in artifactRefs."
        )
    parts = [
        f"You are {settings.member_id} ({settings.role}), a worker in a Team. {task}",
        str(settings.shared_dir) != "/team" and f"The folder /team is {settings.shared_dir} here.",
        settings.instructions,
        earlier and earlier.summary and f"Revision {earlier.revision} ended so: {earlier.summary}",
        notes and "Messages that came meanwhile:\n" + "\n".join(f"- {note}" for note in notes),
        envelope.context_refs
        and f"References: {json.dumps(envelope.context_refs, ensure_ascii=False)}",
        envelope.response_locale and f"Write in the locale {envelope.response_locale}.",
        envelope.title and f"# {envelope.title}",
        text_of(envelope),
        assignment.remark,
    ]
    return "\n\n".join(str(part) for part in parts if part)
