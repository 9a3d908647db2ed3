import signal
import sys

import psutil

from clawmanager_client.agent import Deadline
from clawmanager_client.toolkit import Process, _process, is_listening
from tests.support import free_ports, wait_for

# Any program with threads is in this state while it exits, if only for a moment.
OUTLIVES_ITS_MAIN_THREAD = """
import ctypes, socket, sys, threading
server = socket.create_server(("127.0.0.1", int(sys.argv[1])))
threading.Thread(target=threading.Event().wait).start()
ctypes.CDLL(None).pthread_exit(None)
"""


def test_a_process_runs_until_its_last_thread_has_ended(tmp_path):
    port, process = free_ports(1)[0], Process(tmp_path / "process.json")
    process.start([sys.executable, "-c", OUTLIVES_ITS_MAIN_THREAD, str(port)])
    child = psutil.Process(process.status().pid)
    try:
        wait_for(lambda: child.status() == psutil.STATUS_ZOMBIE, "its main thread to end")
        assert process.status().state == "running"
        process.stop(Deadline(30))
        assert not is_listening(port)
        assert not psutil.pid_exists(child.pid)
    finally:
        if child.is_running():
            child.send_signal(signal.SIGKILL)


def test_a_process_that_stops_answering_is_an_error_and_a_start_replaces_it(tmp_path, monkeypatch):
    monkeypatch.setattr(_process, "_SILENT_SECONDS", 0.2)
    process = Process(tmp_path / "process.json")
    process.start(["sleep", "600"])
    try:
        assert process.status(lambda: False).state == "starting"
        first = process.status(lambda: True)
        assert (first.state, process.status(lambda: False).state) == ("running", "running")
        assert "not answered" in wait_for(lambda: process.status(lambda: False).detail)
        assert process.status(lambda: True) == first
        psutil.Process(first.pid).suspend()
        wait_for(lambda: "suspended" in process.status().detail)
        process.start(["sleep", "600"])
        assert (process.status().state, process.status().pid != first.pid) == ("running", True)
    finally:
        process.stop(Deadline(30))
