"""The base of every generated model. This is the only file here that is not generated."""

from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel, ConfigDict


class WireModel(BaseModel):
    model_config = ConfigDict(
        extra="allow",  # A newer server may send more.
        validate_by_name=True,
        serialize_by_alias=True,
        hide_input_in_errors=True,  # The input may hold a token.
        defer_build=True,  # A process pays only for the models that it uses.
    )

    def __repr_args__(self) -> Iterator[tuple[str | None, Any]]:
        # Nothing marks an unknown field as a secret, so none is shown.
        extra = self.model_extra or {}
        return ((name, value) for name, value in super().__repr_args__() if name not in extra)
