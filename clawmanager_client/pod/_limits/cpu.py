"""Makes a tenant's many busy threads weigh no more than one, by lowering their priority."""

import math
from concurrent.futures import Executor, Future

from clawmanager_client.pod._confinement import TENANT_NICE
from clawmanager_client.pod._limits.usage import Usage
from clawmanager_client.pod._tenant import run_shell_as

_WEIGHT_PER_STEP = 1.25  # Of the scheduler's nice values.
_LOWEST = 19
_MOST_AT_ONCE = 4096


class CpuShare:
    """Only the user's programs are lowered, since a pod's root may not raise anything again."""

    def __init__(self, usage: Usage, threads: Executor) -> None:
        self._usage = usage
        self._threads = threads
        self._busy = 0
        self._lowering: Future[None] | None = None

    def step(self) -> None:
        programs = [process for process in self._usage.processes if not process.is_service]
        before, self._busy = self._busy, sum(process.runnable_threads() for process in programs)
        busy = min(before, self._busy)  # A moment's burst does not count.
        if busy < 2 or (self._lowering and not self._lowering.done()):
            return
        nice = min(TENANT_NICE + round(math.log(busy, _WEIGHT_PER_STEP)), _LOWEST)
        # Idle ones too, since what they start inherits it.
        threads = [t for process in programs if process.nice < nice for t in process.threads()]
        if threads:  # Without CAP_SYS_NICE, only their own user may do this.
            script = f"exec renice {nice} -p {' '.join(threads[:_MOST_AT_ONCE])}"
            self._lowering = self._threads.submit(run_shell_as, self._usage.tenant, script)
