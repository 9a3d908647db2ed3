"""The `team` subcommand. It asks the running worker, over the socket that the runtime uses."""

from typing import Any

from clawmanager_client._base.errors import ClawManagerError
from clawmanager_client._base.terminal import print_json, print_table, say
from clawmanager_client._base.unix_socket import ask_over_socket
from clawmanager_client.cli._context import Context
from clawmanager_client.team import socket_path


def run(context: Context) -> int:
    arguments = context.arguments
    is_list = arguments.action == "list"
    answer = _ask(
        context, {"op": "list_work"} if is_list else {"op": "cancel_work", "id": arguments.id}
    )
    if not answer["ok"]:
        raise ClawManagerError(answer["error"])
    if arguments.json:
        print_json(answer["work"])
    elif not is_list:
        say("cancelled", answer["work"][0]["id"])
    elif not answer["work"]:
        say("This member has had no work in the last week.")
    else:
        names = ("id", "root_task", "revision", "state", "started_at", "summary")
        heading = [name.replace("_", " ").upper() for name in names]
        print_table([heading, *([item[name] or "" for name in names] for item in answer["work"])])
    return 0


def _ask(context: Context, request: dict[str, str]) -> Any:
    home = context.runtime.home
    try:
        return ask_over_socket(str(socket_path(home)), request, 30)
    except (OSError, ValueError):
        raise ClawManagerError(
            f"no Team worker answers for {home}; see `{context.program} status`"
        ) from None
