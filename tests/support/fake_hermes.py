"""A stand-in for `hermes` that keeps the files, and obeys the signals, of the real one.

Files in its home steer it: `hold` keeps it starting, `refuse` fails its start,
`telegram-error` is why that platform fails, and `http-status` is what its dashboard answers.
`refuse-gateway` spares the dashboard. With `noisy`, that first writes more than a pipe holds.
With `crash`, it kills itself. It prints what is in `says`.
With `slow`, a dashboard's start takes that many seconds of CPU, with `busy` it has work, and with
`parent` it has a child. With `traced`, it notes in `trace` every moment at which it runs.
A dashboard's `/run/<script in hex>` runs that as Hermes's terminal would.
"""

import hashlib
import json
import os
import re
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

home = Path(os.environ.get("HERMES_HOME", "."))


def write(name, value):
    temporary = (
        home / f".{Path(name).name}.{os.getpid()}"
    )  # A dashboard and a gateway share the home.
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
    if (home / "crash").exists():
        os.kill(os.getpid(), signal.SIGKILL)
    signal.signal(signal.SIGUSR2, lambda *_: sys.exit(0))
    if (home / "noisy").exists():
        for stream in (sys.stdout, sys.stderr):
            print("x" * 20_000_000, file=stream, flush=True)
    if (home / "says").exists():
        print((home / "says").read_bytes().decode(), flush=True)
    if (home / "stubborn").exists():
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    if (home / "slow").exists():
        while time.process_time() < float((home / "slow").read_text()):
            pass
    if (home / "parent").exists():
        subprocess.Popen(["sh", "-c", 'while [ -e "$0" ]; do sleep 0.1; done', home / "parent"])
    if (home / "traced").exists():
        threading.Thread(target=trace, daemon=True).start()
    with socket.create_server((os.environ["HOST"], int(os.environ["PORT"]))) as server:
        while True:
            with server.accept()[0] as client, suppress(OSError):
                if request := client.recv(4096):
                    if b" /socket " in request:
                        threading.Thread(target=hold, args=[client.dup()], daemon=True).start()
                    if found := re.search(rb" /run/(\w+) ", request):
                        script = bytes.fromhex(found[1].decode())
                        threading.Thread(target=run, args=[script, client.dup()]).start()
                        continue
                    token = b"".join(re.findall(rb"Authorization: Bearer (\S+)", request))
                    wanted = os.environ.get("HERMES_DASHBOARD_TOKEN_SHA256")
                    status = 200 if hashlib.sha256(token).hexdigest() == wanted else 401
                    if b" /clawmanager/idle " in request:
                        status = 409 if (home / "busy").exists() else 204
                    if (home / "http-status").exists():
                        status = (home / "http-status").read_text()
                    client.sendall(f"HTTP/1.1 {status} X\r\nContent-Length: 0\r\n\r\n".encode())


def run(script, connection):
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    output = subprocess.run(["bash", "-c", script], start_new_session=True, **streams).stdout
    with connection, suppress(OSError):
        connection.sendall(
            b"HTTP/1.1 200 X\r\nContent-Length: %d\r\n\r\n%b" % (len(output), output)
        )


def hold(connection):
    with connection:
        connection.recv(1)


def note(name, text):
    with (home / name).open("a") as file:
        file.write(f"{text}\n")


def trace():
    while True:
        note("trace", f"{os.environ['TMPDIR']} {time.time()}")
        time.sleep(0.2)


def tick():
    """As in Hermes, a job's next run is set before it is run. Each run is noted in `runs`."""
    document, now = json.loads((home / "cron/jobs.json").read_text()), datetime.now(UTC)
    for job in document["jobs"]:
        if (due := job.get("next_run_at", "")) <= now.isoformat():
            job["next_run_at"] = (now + timedelta(seconds=job.get("seconds", 3600))).isoformat()
            write("cron/jobs.json", document)
            note("runs", f"{job['id']} {due}")


if sys.argv[1:] == ["--version"]:
    print("Hermes Agent v0.19.0")
elif sys.argv[-2:] == ["cron", "tick"]:
    tick()
else:
    write("launch.json", {"argv": sys.argv[1:], "env": dict(os.environ), "cwd": os.getcwd()})
    (gateway if "gateway" in sys.argv else dashboard)()
