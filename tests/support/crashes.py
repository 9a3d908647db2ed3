"""Ends a real process in the middle of its work on files."""

import itertools
import os
import sys

from clawmanager_client.skills._store import swap


def dies_at(step, work, events=("os.rename",)):
    """Whether a fork that does `work` reached that step, and so died just before it.

    A step is one of the audit `events`, or an exchange of two folders, which raises none.
    """
    if (pid := os.fork()) == 0:
        try:
            steps, exchange = itertools.count(), swap._exchange

            def take_step():
                if next(steps) == step:
                    os._exit(9)

            sys.addaudithook(lambda event, _: event in events and take_step())
            swap._exchange = lambda *paths: take_step() or exchange(*paths)
            work()
            os._exit(0)
        finally:
            os._exit(1)
    code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    assert code in (0, 9)
    return code == 9
