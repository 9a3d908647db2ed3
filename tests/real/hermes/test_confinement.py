"""What real Hermes's tools can reach in a stock Lite pod."""

import asyncio
import json
import shutil
import subprocess
import zipfile
from uuid import uuid4

import aiohttp
import pytest

from clawmanager_client._base import landlock
from hermes_agent.config.platforms import PLATFORMS
from tests.support import ROOT, llm_env, skill_zip, wait_for, write_tree
from tests.support.pod import AS_ROOT, ids_of
from tests.support.real_hermes import QUIET_CONFIG, quieten, shared_hermes
from tests.support.shared_python import shared_node

pytestmark = [
    pytest.mark.timeout(600),
    pytest.mark.skipif(not AS_ROOT or landlock.version() < 3, reason="it needs root and Landlock"),
    pytest.mark.clawmanager(dialect="2026-08"),
]


def token_of(number):
    return f"igt_{str(number) * 64}"


def use_tools(pod, llm, number, calls):
    """Has the model call these in one chat, and returns their answers."""

    def answers(body):
        return [message["content"] for message in body["messages"] if message["role"] == "tool"]

    def script(body):
        if (
            prompt not in str(body)
            or not body.get("tools")
            or (step := len(answers(body))) == len(calls)
        ):
            return {"role": "assistant", "content": "Done."}
        name = next(
            t["function"]["name"]
            for t in body["tools"]
            if t["function"]["name"].endswith(calls[step][0])
        )
        function = {"name": name, "arguments": json.dumps(calls[step][1])}
        call = {"index": 0, "id": f"call_{step}", "type": "function", "function": function}
        return {"role": "assistant", "tool_calls": [call]}

    async def chat():
        url = f"http://127.0.0.1:{pod.reported()[number]['gateway_port']}"
        bearer = {"Authorization": f"Bearer {token_of(number)}"}
        async with aiohttp.ClientSession(headers=bearer) as web:
            ticket = (await (await web.post(f"{url}/api/auth/ws-ticket")).json())["ticket"]
            async with web.ws_connect(f"{url}/api/ws?ticket={ticket}") as socket:
                await socket.send_json({"jsonrpc": "2.0", "id": 1, "method": "session.create"})
                while (reply := await socket.receive_json(timeout=90)).get("id") != 1:
                    pass
                turn = {"session_id": reply["result"]["session_id"], "text": prompt}
                await socket.send_json(
                    {"jsonrpc": "2.0", "id": 2, "method": "prompt.submit", "params": turn}
                )
                while "message.complete" not in str(await socket.receive_json(timeout=120)):
                    pass

    llm.script, prompt = script, f"Go, {uuid4()}."
    asyncio.run(chat())
    return max((answers(body) for body in llm.requests if prompt in str(body)), key=len)


def test_the_tools_work_at_home_and_nowhere_else(pod, llm):
    hermes, node = (
        shared_hermes(pod.root.with_name("hermes")),
        shared_node(pod.root.with_name("node")),
    )
    python = hermes.read_text().splitlines()[0][2:]
    mcp = shutil.copy(ROOT / "tests/real/image/mcp_server.js", hermes.parent)
    with zipfile.ZipFile(wheel := hermes.with_name("tiny-1-py3-none-any.whl"), "w") as package:
        package.writestr("tiny.py", "print('installed')")
        package.writestr(
            "tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1"
        )
        package.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        package.writestr("tiny-1.dist-info/RECORD", "")
    secrets = [
        name
        for platform in PLATFORMS.values()
        for name in (*platform.needs, *platform.one_of, *platform.optional)
        if name.endswith(("TOKEN", "SECRET", "KEY", "PASSWORD"))
    ]
    pod.be_stock()
    pod.start(HERMES_BIN=str(hermes), RUNTIME_GATEWAY_HOST="0.0.0.0", PATH=f"{node}:/usr/bin:/bin")
    for number in (1, 2):
        quieten(pod.home(number), ids_of(number)["uid"])
        servers = {"local": {"command": str(node / "node"), "args": [mcp]}}
        settings = {
            "config.yaml": f"{QUIET_CONFIG}mcp_servers: {json.dumps(servers)}\n"
            # Since 0.22, the model would have to search for the server's tools first.
            "tools: {tool_search: {enabled: false}}\n",
            ".env": "HERMES_GATEWAY_ENABLED=false\n"
            + "".join(f"{name}=planted-secret\n" for name in secrets),
        }
        pod.give(number, {**settings, "plan": f"plan-of-{number}"})
        env = {
            **llm_env(llm.url),
            **pod.as_member(number),
            "CLAWMANAGER_INSTANCE_TOKEN": token_of(number),
        }
        pod.mock.operate(
            "start_gateway", instance_id=number, instance_agent=True, gid=1000, environment=env
        )
    for number in (1, 2):
        pod.wait_state(number, "running", timeout=120)
        write_tree(pod.team_folder(number), {"plan": f"plan-of-{number}"})

    def check(number, other):
        calls = []
        for folder in (pod.team_folder(other), pod.home(other), pod.team_folder(number)):
            calls += [
                (
                    "terminal",
                    {"command": f"cat {folder}/plan; ls {folder}; touch {folder}/by-{number}"},
                ),
                ("read_file", {"path": f"{folder}/plan"}),
                ("write_file", {"path": f"{folder}/file-by-{number}", "content": "Mine."}),
            ]
        *foreign, terminal, read, _ = use_tools(pod, llm, number, calls)
        assert [json.loads(a)["output"].count("Permission denied") for a in foreign[::3]] == [3, 3]
        assert f"plan-of-{other}" not in str(foreign)
        assert not [*pod.team_folder(other).glob(f"*by-{number}"), *pod.home(other).glob("*by-*")]
        assert f"plan-of-{number}" in terminal
        assert f"plan-of-{number}" in read
        assert (pod.team_folder(number) / f"file-by-{number}").read_text() == "Mine."

    check(1, 2)
    for number in (1, 2):  # This resets the modes of the home. A Team's are opened all the way.
        skill = pod.mock.operate("upload_skill", zip=skill_zip(f"notes{number}"))["skill_id"]
        pod.mock.operate("attach_skill", instance_id=number, skill_id=skill)
    subprocess.run(
        ["chmod", "-R", "a+rwX", pod.root / "teams", *map(pod.workspace, (1, 2))], check=False
    )
    check(2, 1)

    install = f"{python} -m pip install -q --no-index --target ~/lib {wheel} && PYTHONPATH=~/lib {python} -m tiny"
    pod.give(1, {"install.sh": install})
    calls = [
        ("terminal", {"command": "env > ~/env.txt; sh ~/.hermes/install.sh"}),
        ("search_files", {"pattern": "plan-of", "path": str(pod.home(1) / "plan")}),
        ("roll_dice", {}),
    ]
    installed, found, rolled = use_tools(pod, llm, 1, calls)
    assert '"output": "installed"' in installed
    assert "plan-of-1" in found
    assert "A six." in rolled
    variables = wait_for(pod.home(1).with_name("env.txt").read_text).splitlines()
    words = ("planted-secret", "igt_", "agt_", "SECRET", "PASSWORD", "TOKEN", "API_KEY")
    assert [line for line in variables if any(word in line for word in words)] == []
