"""The type of each command's payload. A test holds this table to `openapi/commands.yaml`."""

from typing import TypeVar

import pydantic

from clawmanager_client._base.errors import RejectedError, describe_invalid
from clawmanager_client.models import (
    CollectPayload,
    Command,
    InstallPayload,
    RemovalPayload,
    RevisionPayload,
    RiskPayload,
)

M = TypeVar("M", bound=pydantic.BaseModel)
Payload = CollectPayload | InstallPayload | RemovalPayload | RevisionPayload | RiskPayload

TYPES: dict[str, type[Payload]] = {
    "apply_config_revision": RevisionPayload,
    "collect_skill_package": CollectPayload,
    "handle_skill_risk": RiskPayload,
    **{f"{verb}_skill": InstallPayload for verb in ("install", "update")},
    **{
        f"{verb}_skill": RemovalPayload for verb in ("uninstall", "remove", "disable", "quarantine")
    },
}


def payload_of(command: Command) -> Payload | None:
    """The payload, as the model for that type of command. None if the type has none, or is unknown.

    Raises `RejectedError` if it does not fit. Finish the command as failed, with that message.
    """
    model = TYPES.get(command.command_type)
    return parse_payload(command, model) if model else None


def parse_payload(command: Command, model: type[M]) -> M:
    fields = {k: v for k, v in (command.payload or {}).items() if v not in ("", None)}
    try:
        return model.model_validate(fields)
    except pydantic.ValidationError as error:
        raise RejectedError(f"the payload is not usable: {describe_invalid(error)}") from None
