"""A stand-in for `hermes` that keeps the files, and obeys the signals, of the real one.

Files in its home steer it: `hold` keeps it starting, `refuse` fails its start,
`telegram-error` is why that platform fails, and `http-status` is what its dashboard answers.
`refuse-gateway` spares the dashboard. With `noisy`, that first writes more than a pipe holds.
"""

import hashlib
import json
import os
import re
import signal
import socket
import sys
import time
from datetime import UTC, datetime
from pathlib import Path

home = Path(os.environ.get("HERMES_HOME", "."))


def write(name, value):
    temporary = home / f".{name}.{os.getpid()}"  # A dashboard and a gateway share the home.
    temporary.write_text(json.dumps(value))
    temporary.replace(home / name)


def gateway():
    start_time = int(Path("/proc/self/stat").read_text().rpartition(")")[2].split()[19])
    me = {"pid": os.getpid(), "start_time": start_time, "kind": "hermes-gateway"}

    def leave(number, _):
        (home / "gateway.pid").unlink(missing_ok=True)
        if number != signal.SIGTERM:
            write("gateway_state.json", {**me, "gateway_state": "stopped"})
        sys.exit({signal.SIGINT: 0, signal.SIGTERM: 1, signal.SIGUSR1: 75}[number])

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1):
        signal.signal(number, leave)
    while (home / "hold").exists():
        time.sleep(0.05)
    if (home / "refuse").exists() or (home / "refuse-gateway").exists():
        failed = {"gateway_state": "startup_failed", "exit_reason": "bad config"}
        write("gateway_state.json", {**me, **failed})
        return
    entry = {"state": "connected", "updated_at": datetime.now(UTC).isoformat()}
    if (home / "telegram-error").exists():
        entry.update(state="fatal", error_message=(home / "telegram-error").read_text())
    stale = {"state": "connected", "updated_at": "2020-01-01T00:00:00+00:00"}
    write("gateway.pid", me)
    platforms = {"telegram": entry, "slack": stale}
    write("gateway_state.json", {**me, "gateway_state": "running", "platforms": platforms})
    while True:
        signal.pause()


def dashboard():
    if (home / "refuse").exists():
        sys.exit(3)
    signal.signal(signal.SIGUSR2, lambda *_: sys.exit(0))
    if (home / "noisy").exists():
        for stream in (sys.stdout, sys.stderr):
            print("x" * 20_000_000, file=stream, flush=True)
    if (home / "stubborn").exists():
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    with socket.create_server((os.environ["HOST"], int(os.environ["PORT"]))) as server:
        while True:
            with server.accept()[0] as client:
                if request := client.recv(4096):
                    token = b"".join(re.findall(rb"Authorization: Bearer (\S+)", request))
                    wanted = os.environ.get("HERMES_DASHBOARD_TOKEN_SHA256")
                    status = 200 if hashlib.sha256(token).hexdigest() == wanted else 401
                    if (home / "http-status").exists():
                        status = (home / "http-status").read_text()
                    client.sendall(f"HTTP/1.1 {status} X\r\nContent-Length: 0\r\n\r\n".encode())


if sys.argv[1:] == ["--version"]:
    print("Hermes Agent v0.19.0")
else:
    write("launch.json", {"argv": sys.argv[1:], "env": dict(os.environ), "cwd": os.getcwd()})
    (gateway if "gateway" in sys.argv else dashboard)()
