"""An MCP server on standard input and output, with the tools of the turn that started it."""

import json
import sys
from typing import Any

from clawmanager_client._base.variables import Variables
from clawmanager_client.team._turn_runner import TOOLS, TURN_VARIABLE, call_tool


def _answer(method: str, given: dict[str, Any], turn: str) -> dict[str, Any]:
    if method == "initialize":
        server = {"name": "team", "version": "1"}
        result = {
            "protocolVersion": "2024-11-05",
            "capabilities": {"tools": {}},
            "serverInfo": server,
        }
        return {"result": result}
    if method == "tools/list":  # Outside a turn, as in a user's chat, there are none.
        tools = [
            {"name": t["name"], "description": t["description"], "inputSchema": t["parameters"]}
            for t in (TOOLS if "@" in turn else ())
        ]
        return {"result": {"tools": tools}}
    if method == "tools/call":
        answer = call_tool(turn, given["name"], given.get("arguments") or {})
        text = json.dumps(answer, ensure_ascii=False)
        return {
            "result": {"content": [{"type": "text", "text": text}], "isError": not answer["ok"]}
        }
    return {"result": {}} if method == "ping" else {"error": {"code": -32601, "message": method}}


if __name__ == "__main__":
    _turn = Variables().text(TURN_VARIABLE, default="")
    for _request in map(json.loads, filter(bytes.strip, sys.stdin.buffer)):
        if "id" in _request and "method" in _request:
            _reply = _answer(_request["method"], _request.get("params") or {}, _turn)
            print(json.dumps({"jsonrpc": "2.0", "id": _request["id"], **_reply}), flush=True)
