"""Watch a real agent process work against the mock. With --stay, both stay up afterwards."""

import itertools
import os
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from mock_server import MockServer

SKILL = "---\nname: {0}\ndescription: A skill for the demo\n---\nTell the user about {0}.\n"
steps = itertools.count(1)


def step(title: str, detail: str) -> None:
    print(f"{next(steps)}. {title:<16} {detail}", flush=True)


def succeeded(mock: MockServer, command_id: int) -> dict[str, Any]:
    command = mock.wait_for_result(command_id)
    if command["status"] != "succeeded":
        sys.exit(f"{command['command_type']} failed: {command['error_message']}")
    return dict(command["result"])


def show_sample(mock: MockServer, previous: str | None) -> str:
    def fresh() -> Any:
        info = mock.inspect()["runtime"]["system_info"]
        return info["sampled_at"] != previous and info

    info = mock.wait_for(fresh, "a new sample")
    cpu, memory, disk = info["cpu"], info["memory"], info["disk"]
    step(
        "Metrics",
        f"{info['sampled_at'][11:19]}: load {cpu['load']['1m']} on {cpu['cores']} cores, "
        f"{memory['mem_available_bytes'] >> 20} MiB of memory and "
        f"{disk['root_free_bytes'] >> 30} GiB of disk free",
    )
    return str(info["sampled_at"])


def show(mock: MockServer, skills: Path) -> None:
    agent = mock.wait_until_online()["agent"]
    step("Registered", f"{agent['agent_id']} is {agent['status']}")
    show_sample(mock, show_sample(mock, None))

    mock.add_skill({"weather/SKILL.md": SKILL.format("weather")})
    result = succeeded(mock, mock.operate("attach_skill", skill_id=1)["id"])
    if (skills / "weather/SKILL.md").read_text() != SKILL.format("weather"):
        sys.exit("the installed skill is not the library's")
    step("Skill installed", f"weather, from the library, in {result['install_path']}")

    (skills / "notes").mkdir()
    (skills / "notes/SKILL.md").write_text(SKILL.format("notes"))
    collect = mock.wait_for(lambda: mock.inspect()["commands"][1:], "a collect command")[0]
    result = succeeded(mock, collect["id"])
    step("Skill collected", f"notes, written on disk, uploaded as {result['skill_id']}")

    if mock.breaches:
        sys.exit(f"the contract was broken: {mock.breaches}")
    print(f"All {len(mock.requests())} requests kept the contract.")


def main() -> None:
    for ending in (signal.SIGTERM, signal.SIGHUP):  # Clean up as after Ctrl-C.
        signal.signal(ending, signal.default_int_handler)
    with tempfile.TemporaryDirectory() as scratch, MockServer(poll_interval=1) as mock:
        home = Path(scratch, ".hermes")
        print(f"A mock ClawManager is at {mock.url}", flush=True)
        # Nothing of this machine's own Hermes, desktop or instance is passed on.
        env = {name: os.environ[name] for name in ("PATH", "LD_LIBRARY_PATH") if name in os.environ}
        env |= mock.env(home) | {"HERMES_DESKTOP_PORT": "0", "HERMES_GATEWAY_SERVICE": "/dev/null"}
        env["CLAWMANAGER_AGENT_LOG_LEVEL"] = "warning"
        with subprocess.Popen([sys.executable, "-m", "hermes_agent"], env=env) as agent:
            try:
                show(mock, home / "skills")
                if "--stay" in sys.argv:
                    print(f"The live page is at {mock.url}. Ctrl-C ends the demo.", flush=True)
                    with suppress(KeyboardInterrupt):
                        agent.wait()
            finally:
                agent.terminate()
                agent.wait()


if __name__ == "__main__":
    main()
