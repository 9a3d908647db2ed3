"""The likely cause of a 404 or a refused token, which the real server's answer does not give."""

import difflib
import re
from collections.abc import Sequence

from aiohttp import web

from mock_server.common import Refusal
from mock_server.contract import Operation
from mock_server.http.traffic import bearer_token

_POD_HEADER = "X-ClawManager-Agent-Token"
TOKEN_HEADERS = ("Authorization", _POD_HEADER)


def for_unknown_route(method: str, path: str, operations: Sequence[Operation]) -> str:
    for operation in operations:
        pattern = re.sub(r"\{\w+\}", "[^/]+", operation.path)
        if re.fullmatch(pattern, path):
            return f"The method is wrong: this path takes {operation.method}, not {method}."
        if re.search(f".{pattern}$", path):
            return f"The path should be {operation.path}. The base URL must have no path."
    by_path = {operation.path: operation for operation in operations}
    for closest in difflib.get_close_matches(path, by_path, n=1, cutoff=0.8):
        return f"There is no such path. The closest is {by_path[closest].method} {closest}."
    return "There is no such path. An agent's paths begin with /api/v1/agent/."


def for_refusal(
    refusal: Refusal, operation: Operation, request: web.Request, *, is_bootstrap_token: bool
) -> str | None:
    token = bearer_token(request)
    if refusal.status == 403 and "match session" in str(refusal):
        return "Send the same agent_id as in the registration."
    if refusal.status != 401 and "bootstrap token" not in str(refusal):
        return None
    if not operation.path.startswith("/api/v1/agent/"):
        return f"{_POD_HEADER} has to hold the value of RUNTIME_AGENT_REPORT_TOKEN."
    if not token:
        return "The header has to read Authorization: Bearer TOKEN."
    if operation.id == "register":
        return "That is not this instance's bootstrap token, or instance_id is another's."
    if not token.startswith("agt_sess_"):
        what = "the bootstrap token" if is_bootstrap_token else "no session token"
        return f"That is {what}. Send the data.session_token that register answered."
    return "The session has expired, or a later registration has replaced it. Register again."
