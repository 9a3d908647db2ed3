"""Keeps a stalled log collector from stalling the pod.

The pod agent and every tenant write to the container's output. If that is a pipe which nobody
reads, each would block in its next write. So a relay takes all that they write, and drops what it
cannot pass on. It is a process of its own, so that it never waits for the agent.

The relay runs this file as a script, with only the standard library.
"""

import os
import queue
import stat
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_MOST_WAITING_BYTES = 8_000_000
_FLUSH_SECONDS = 2


@contextmanager
def relayed_output() -> Iterator[None]:
    """Meanwhile, this process and its children write to the relay."""
    streams = [stream for stream in (1, 2) if _can_stall(stream)]
    if not streams:
        yield
        return
    pipes = {stream: os.pipe() for stream in streams}
    routes = [f"{reader}:{stream}" for stream, (reader, _) in pipes.items()]
    relay = subprocess.Popen(
        [sys.executable, "-I", "-S", __file__, *routes],
        env={name: os.environ[name] for name in ("LD_LIBRARY_PATH",) if name in os.environ},
        stdin=subprocess.DEVNULL,
        pass_fds=[reader for reader, _ in pipes.values()],
        start_new_session=True,
    )
    originals = {stream: os.dup(stream) for stream in streams}
    for stream, (reader, writer) in pipes.items():
        os.dup2(writer, stream)
        os.close(reader)
        os.close(writer)
    try:
        yield
    finally:
        for stream, original in originals.items():
            os.dup2(original, stream)
            os.close(original)
        with suppress(subprocess.TimeoutExpired):  # The container ends with us.
            relay.wait(_FLUSH_SECONDS)


def _can_stall(stream: int) -> bool:
    mode = os.fstat(stream).st_mode
    return stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)


def _relay(source: int, sink: int) -> None:
    waiting: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    taken = passed_on = 0

    def pass_on() -> None:
        nonlocal passed_on
        while chunk := waiting.get():
            passed_on += len(chunk)
            with suppress(OSError):
                while chunk:
                    chunk = chunk[os.write(sink, chunk) :]

    def note(dropped: int) -> bytes:
        text = f"\n[{dropped} bytes of output were dropped, since they were not being read]\n"
        return text.encode() if dropped else b""

    writer = threading.Thread(target=pass_on, daemon=True)
    writer.start()
    dropped = 0
    while chunk := os.read(source, 1 << 16):
        if taken - passed_on < _MOST_WAITING_BYTES:
            chunk = note(dropped) + chunk
            waiting.put(chunk)
            taken, dropped = taken + len(chunk), 0
        else:
            dropped += len(chunk)
    waiting.put(note(dropped))
    waiting.put(b"")
    writer.join(_FLUSH_SECONDS)


if __name__ == "__main__":
    for route in sys.argv[1:]:
        threading.Thread(target=_relay, args=tuple(map(int, route.split(":")))).start()
