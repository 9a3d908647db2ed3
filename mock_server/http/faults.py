"""The faults that are in force, and which of them strikes a request."""

import itertools
import random
from collections.abc import Sequence
from dataclasses import dataclass, field

from mock_server.common import Json, Refusal, present
from mock_server.contract import Operation


@dataclass
class Fault:
    """The fields are those of the `fault` action in `openapi/mock.yaml`."""

    id: int
    kind: str
    route: str | None = None
    instance_id: int | None = None
    count: int | None = None
    rate: float | None = None
    seed: int = 0
    status: int | None = None
    message: str | None = None
    seconds: float = 1
    keep_state: bool = True
    _dice: random.Random = field(init=False)

    def __post_init__(self) -> None:
        self._dice = random.Random(self.seed)

    def covers(self, operation: Operation) -> bool:
        if not operation.path.startswith(("/api/v1/agent/", "/api/v1/runtime-agent/")):
            # A user route must be named, since tests call those while an agent's faults are on.
            return self.route == operation.id
        return self.route is None or self.route == operation.id or self.route in operation.path

    def strikes(self, operation: Operation, instance_id: int | None) -> bool:
        aimed = self.covers(operation) and self.instance_id in (None, instance_id)
        return aimed and (self.rate is None or self._dice.random() < self.rate)

    def view(self) -> Json:
        return present({name: value for name, value in vars(self).items() if name != "_dice"})


class Faults:
    def __init__(self, operations: Sequence[Operation]) -> None:
        self._operations = operations
        self._ids = itertools.count(1)
        self.active: list[Fault] = []

    def make(self, fields: Json) -> Fault:
        fault = Fault(**{**fields, "id": next(self._ids)})
        if not any(map(fault.covers, self._operations)):
            names = ", ".join(operation.id for operation in self._operations)
            raise Refusal(400, f"no route matches {fault.route!r}; use one of {names}")
        if fault.seconds < 0 and fault.kind != "skew":
            raise Refusal(400, "only a skew can have negative seconds")
        return fault

    def remove(self, fault_id: int | None, route: str | None) -> None:
        self.active = [
            fault
            for fault in self.active
            if fault_id not in (None, fault.id) or route not in (None, fault.route)
        ]

    def draw(self, operation: Operation, instance_id: int | None) -> Fault | None:
        fault = next((f for f in self.active if f.strikes(operation, instance_id)), None)
        if fault and fault.count is not None:
            fault.count -= 1
            if not fault.count:
                self.active.remove(fault)
        return fault
