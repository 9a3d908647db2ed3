"""Imports once what every tenant needs, and forks for each. Its arguments name more modules.

It is a program of its own, and no token ever enters it. For each tenant, the pod agent sends three
files to its standard input: a channel, and the tenant's own input and output. Only the fork reads
the channel, where its order waits. It answers there with its pid, and we add its exit code.
"""

import gc
import importlib
import json
import os
import select
import signal
import socket
import sys
import tempfile
import threading
import time
from contextlib import suppress
from typing import NoReturn

from clawmanager_client import models
from clawmanager_client._wire.transport import unused_tls_context
from clawmanager_client.models._base import WireModel
from clawmanager_client.pod._confinement import Confinement
from clawmanager_client.pod._forked import check_program, close_files, run_in_fork

_PRELOADED = (
    "clawmanager_client.agent._agent",
    "clawmanager_client.agent._engine",
    "clawmanager_client.agent._skills.copies",
    "clawmanager_client.cli._main",
    "encodings.ascii",
    "encodings.idna",
    "yaml",
)


def _preload(modules: list[str]) -> None:
    """A fork shares a page with us until it writes there, if only to count a reference."""
    gc.disable()  # A collection leaves holes in our pages, which the forks would fill.
    for name in (*_PRELOADED, *modules):
        importlib.import_module(name)
    for model in WireModel.__subclasses__():
        if model.__module__ in (models.__name__, f"{models.__name__}.bootstrap"):
            model.model_rebuild()
    for thread in set(threading.enumerate()) - {threading.current_thread()}:
        thread.join()  # A lock that it held would stay locked in a fork.
    unused_tls_context()
    sys._clear_type_cache()  # Each entry that a fork evicts would cost the page of its name.
    gc.freeze()  # A collection writes to every object that it looks at.
    gc.enable()


def _serve(requests: socket.socket) -> None:
    """Until the pod agent has gone."""
    channels: dict[int, int] = {}
    woken, waker = os.pipe2(os.O_NONBLOCK)
    signal.set_wakeup_fd(waker)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    while True:
        if woken in select.select([requests.fileno(), woken], [], [])[0]:
            os.read(woken, 4096)
            while channels and (ended := os.waitpid(-1, os.WNOHANG))[0]:
                _answer(channels.pop(ended[0]), exit_code=os.waitstatus_to_exitcode(ended[1]))
            continue
        _, descriptors, _, _ = socket.recv_fds(requests, 1, 3)
        if not descriptors:
            return
        channel, stdin, output = descriptors
        try:
            pid = os.fork()
        except OSError as error:
            _answer(channel, errno=error.errno)
        else:
            if pid == 0:
                _be_tenant(channel, stdin, output)
            channels[pid] = channel
        os.close(stdin)
        os.close(output)


def _be_tenant(channel: int, stdin: int, output: int) -> NoReturn:
    code = 1
    try:
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        for number, stream in enumerate((stdin, output, output)):
            os.dup2(stream, number)
        # The old objects would go on treating these as the kind of file that ours are.
        sys.stdout, sys.stderr = (
            open(number, "w", 1, errors="backslashreplace", closefd=False)  # noqa: SIM115
            for number in (1, 2)
        )
        close_files(keep=channel)
        with open(channel, "rb", closefd=False) as file:
            order = json.loads(file.readline())
        try:
            os.setsid()
            Confinement(**order["confinement"]).enter()
            os.environ.clear()
            os.environ.update(order.pop("env"))
            check_program(order["command"])
        except OSError as error:
            _answer(channel, errno=error.errno)
        else:
            tempfile.tempdir = None
            time.tzset()
            _answer(channel, pid=os.getpid())
            code = run_in_fork(order["command"])
    finally:
        os._exit(code)


def _answer(channel: int, **answer: object) -> None:
    with suppress(OSError):  # The pod agent may have lost interest.
        os.write(channel, f"{json.dumps(answer)}\n".encode())
    os.close(channel)


if __name__ == "__main__":
    _preload(sys.argv[1:])
    _serve(socket.socket(fileno=0))
