"""`skills serve` in a process of its own, and what must hold on any bucket."""

from concurrent.futures import ThreadPoolExecutor

import httpx

from mock_server.launch import AgentProcess, clean_environment
from mock_server.packages import make_zip
from tests.support import AGENT, free_ports, isolated, skill_md, wait_for

ADMINISTRATOR_KEY = "planted-administrator-key"


def zipped(name, body="Say hello.", **files):
    return make_zip({"SKILL.md": skill_md(name, body), **files})


class SkillsApi:
    def __init__(self, folder, *options, env=None):
        (port,) = free_ports(1)
        self.url = f"http://127.0.0.1:{port}"
        command = [*AGENT, "skills", "serve", "--listen", f"127.0.0.1:{port}", *map(str, options)]
        env = {"CLAWMANAGER_SKILLS_ADMIN_KEY": ADMINISTRATOR_KEY, **(env or {})}
        env = {**clean_environment(), **isolated(folder / "operator"), **env}
        self.process = AgentProcess(command, env, folder / f"api-{port}.log")
        self._http = httpx.Client(base_url=self.url, trust_env=False, timeout=60)

    def __enter__(self):
        self.process.start()
        self.wait_until_it_says("the Skills API is at")
        return self

    def __exit__(self, *_):
        self._http.close()
        self.process.stop()

    def wait_until_it_says(self, text):
        wait_for(lambda: text in self.process.output(), f"the service to say {text!r}", 60)

    def call(self, key, method, path, body=None, **options):
        headers = {"Authorization": f"Bearer {key}"}
        return self._http.request(method, f"/v1/{path}", content=body, headers=headers, **options)

    def create(self, tenant):
        reply = self.call(ADMINISTRATOR_KEY, "POST", "tenants", json={"id": tenant})
        return reply.raise_for_status().json()["api_key"]

    def skills(self, key):
        reply = self.call(key, "GET", "skills").raise_for_status()
        return {skill["name"]: skill for skill in reply.json()["skills"]}


def check_writers_at_once(copies):
    """Each of 20 adds a skill of its own, and replaces one that they share."""

    def write(number):
        api, name = copies[number % 2], f"own-{number}"
        api.call(key, "PUT", f"skills/{name}", skill_md(name)).raise_for_status()
        package = zipped("shared", f"By {number}.", **{f"{number}.md": "Mine."})
        api.call(key, "PUT", "skills/shared", package).raise_for_status()
        return name

    key = copies[0].create("busy")
    with ThreadPoolExecutor(20) as writers:
        names = {*writers.map(write, range(20)), "shared"}
    shared = copies[1].call(key, "GET", "skills/shared").json()
    (winner,) = set(shared["files"]) - {"SKILL.md"}
    assert f"By {winner.removesuffix('.md')}." in shared["content"]
    return names
