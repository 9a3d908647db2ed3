"""The tools that a model has during a Team's turn. `_tools.py` carries them out."""

from typing import Any


def _tool(name: str, description: str, required: str, **properties: Any) -> dict[str, Any]:
    parameters = {"type": "object", "required": required.split(), "properties": properties}
    return {"name": name, "description": description, "parameters": parameters}


def _text(description: str = "", *choices: str) -> dict[str, Any]:
    schema = {"type": "string", "description": description, "enum": list(choices)}
    return {name: value for name, value in schema.items() if value}


_NUMBER = {"type": "integer"}
_FILES = {
    "type": "array",
    "items": _text(),
    "description": "Files that exist in the shared folder.",
}
_PLACE = {
    "path": _text("Relative to the scope, or beginning with /team/."),
    "scope": _text("By default, this assignment's own folder.", "member", "team"),
}

TOOLS = [
    _tool(
        "team_complete_task",
        "End your Team assignment. Nothing else delivers a result or a failure.",
        "status summary",
        status=_text("", "succeeded", "failed", "cancelled"),
        summary=_text("One or two sentences."),
        resultMarkdown=_text("The whole result."),
        artifactRefs=_FILES,
        reviewVerdict=_text("Only for a review.", "pass", "fail"),
        reviewedAssignmentId=_text(),
        reviewedRevision=_NUMBER,
        reviewedArtifactRefs=_FILES,
    ),
    _tool(
        "team_update_progress",
        "Tell the Team how far your assignment is.",
        "status",
        status=_text("", "running"),
        summary=_text(),
        progress={**_NUMBER, "description": "From 0 to 100."},
        artifactRefs=_FILES,
    ),
    _tool(
        "team_send",
        "Send the Team's leader a message. It completes nothing.",
        "text",
        to=_text("By default, the leader."),
        text=_text(),
        title=_text(),
    ),
    _tool(
        "team_status", "What the Team's members are doing.", "", memberId=_text("By default, all.")
    ),
    _tool(
        "team_artifact_write",
        "Write a text file in the Team's shared folder.",
        "path content",
        **_PLACE,
        content=_text(),
    ),
    _tool(
        "team_artifact_read",
        "Read a text file in the Team's shared folder.",
        "path",
        **_PLACE,
        offset=_NUMBER,
        maxBytes=_NUMBER,
    ),
    _tool(
        "team_artifact_list",
        "List a folder in the Team's shared folder.",
        "path",
        **_PLACE,
        limit=_NUMBER,
    ),
    _tool("team_artifact_mkdir", "Make a folder in the Team's shared folder.", "path", **_PLACE),
]
