"""A person at ClawManager's web page, through the routes that the page calls."""

import os
import secrets
from functools import partial

import httpx

from clawmanager_client import content_md5
from mock_server.packages import make_zip
from tests.support import chat, skill_zip, wait_for

# Under software emulation, Python is about 12 times slower.
PATIENCE = 480 if os.environ.get("LIVE_NODE_DISKS") else 120


class User:
    def __init__(self, url, username, password):
        self.url = url
        self._http = httpx.Client(base_url=f"{url}/api/v1", trust_env=False, timeout=PATIENCE)
        login = self.call("POST", "/auth/login", json={"username": username, "password": password})
        self.token = login["access_token"]
        self._http.headers["Authorization"] = f"Bearer {self.token}"
        self.tag = secrets.token_hex(3)
        """It goes into every name and content, since a server never forgets either."""
        self.imported = {}
        """Each library skill as this user left it, by id."""
        self.created = []
        """The paths of what there is to delete afterwards."""

    def request(self, method, path, **options):
        return self._http.request(method, path, **options)

    def call(self, method, path, **options):
        reply = self.request(method, path, **options)
        assert reply.is_success, f"{method} {path}: {reply.status_code} {reply.text}"
        return reply.json()["data"]

    def close(self):
        self._http.close()

    def name(self, word):
        return f"{word}-{self.tag}"

    def import_skill(self, name, body="From the library.", **files):
        package = make_zip(skill_zip(name, f"{body} {self.tag}", **files))
        (skill,) = self.call("POST", "/skills/import", files={"file": ("skill.zip", package)})
        if skill["source_type"] == "uploaded":
            self.created += [f"/skills/{skill['id']}"] * (skill["id"] not in self.imported)
            self.imported[skill["id"]] = skill
        return skill

    def changed_library_skills(self):
        def version(skill):
            return skill["current_version_id"], skill["content_md5"]

        now = {skill["id"]: version(skill) for skill in self.call("GET", "/skills")}
        return [s["name"] for s in self.imported.values() if now.get(s["id"]) != version(s)]

    def add_channel(self, key, config):
        return self.add_resource("channel", key, f"channel/{key}@v1", config)

    def add_resource(self, kind, key, config_format, config):
        content = {"schemaVersion": 1, "kind": kind, "format": config_format}
        resource = {
            "resource_type": kind,
            "resource_key": key,
            "name": self.name(key),
            "enabled": True,
            "content": {**content, "dependsOn": [], "config": config},
        }
        number = self.call("POST", "/openclaw-configs/resources", json=resource)["id"]
        self.created.append(f"/openclaw-configs/resources/{number}")
        return number

    def create_instance(self, image, skills=(), resources=(), **more):
        """With no image, it is a Lite instance."""
        request = {
            "name": f"live-{secrets.token_hex(4)}",
            "type": "hermes",
            "mode": "pro" if image else "lite",
            "image_registry": image,  # Without it, even a pro instance gets the Lite image.
            "cpu_cores": 1,
            "memory_gb": 2,
            "disk_gb": 10,
            "os_type": "hermes",
            "os_version": "latest",
            "skill_ids": [skill["id"] for skill in skills],
            **more,
        }
        if resources:
            request["openclaw_config_plan"] = {"mode": "manual", "resource_ids": list(resources)}
        page = InstancePage(self, self.call("POST", "/instances", json=request)["id"])
        self.created.append(page.path)
        return page


class InstancePage:
    def __init__(self, user, instance_id):
        self.id = instance_id
        self.path = f"/instances/{instance_id}"
        self._user = user

    def status(self):
        return self._user.call("GET", self.path)["instance"]["status"]

    def opens(self):
        """Whether a Lite dashboard answers a request that needs a login, through the proxy."""
        access = self.status() == "running" and self._user.request("POST", f"{self.path}/access")
        if not (access and access.is_success):
            return False
        token = access.json()["data"]["token"]
        url = f"{self._user.url}/api/v1{self.path}/proxy/api/auth/me"
        return httpx.get(url, params={"token": token}, trust_env=False, timeout=PATIENCE).is_success

    def chat(self, text):
        """Says it to a Lite instance through the proxy, and returns the answer."""
        token = self._user.call("POST", f"{self.path}/access")["token"]
        url = f"{self._user.url}/api/v1{self.path}/proxy"
        return chat.say(partial(chat.through_proxy, url, token), text, PATIENCE)

    def export_home(self):
        reply = self._user.request("GET", f"{self.path}/hermes/export")
        assert reply.is_success, reply.text
        return reply.content

    def import_home(self, archive):
        self._user.call("POST", f"{self.path}/hermes/import", files={"file": ("a.tar.gz", archive)})

    def details(self):
        return self._user.call("GET", f"{self.path}/runtime")

    def runtime(self):
        return self.details().get("runtime") or {}

    def commands(self, command_type=None):
        """The newest 20, newest first."""
        commands = self.details().get("commands") or []
        return [c for c in commands if command_type in (None, c["command_type"])]

    def rows(self):
        return self._user.call("GET", f"{self.path}/skills") or []

    def own_rows(self):
        """Those of this test, without Hermes's bundled skills."""
        return [row for row in self.rows() if self._user.tag in row["skill"]["name"]]

    def row_of(self, folder):
        """Wait until the folder's present content has just one row, from the agent."""

        def listed():
            rows = [row for row in self.rows() if row.get("observed_hash") == content_md5(folder)]
            return len(rows) == 1 and rows[0].get("install_path") and rows[0]

        return self.wait(listed, f"{folder.name} to be listed")

    def press(self, button, row, **body):
        """One of the Skill Hub's buttons on a row. Returns the reply."""
        return self._user.request(
            "POST", f"{self.path}/skills/{row['skill_id']}/{button}", json=body
        )

    def attach(self, skill):
        self._user.call("POST", f"{self.path}/skills", json={"skill_id": skill["id"]})

    def detach(self, row_or_skill):
        number = row_or_skill.get("skill_id") or row_or_skill["id"]
        self._user.call("DELETE", f"{self.path}/skills/{number}")

    def run(self, command):
        """Queue a runtime command, and wait until it has succeeded."""
        number = self._user.call("POST", f"{self.path}/runtime/{command}")["id"]

        def finished():
            return [c for c in self.commands() if c["id"] == number and "finished_at" in c]

        (command,) = self.wait(finished, f"{command} to finish")
        assert command["status"] == "succeeded", command
        return command

    def settle(self):
        """Wait until the agent has carried out all that is queued."""
        self.wait(lambda: all("finished_at" in c for c in self.commands()), "every command")

    def wait_listed(self, *names, timeout=PATIENCE):
        """Wait until there is one row for each name, reported by the agent, and no other."""

        def listed():
            rows = self.own_rows()
            reported = [row["skill"]["name"] for row in rows if row.get("install_path")]
            return len(rows) == len(names) and sorted(reported) == sorted(names)

        try:
            self.wait(listed, f"the page to list just {names}", timeout)
        except TimeoutError as error:
            seen = [(row["skill"]["name"], row.get("install_path")) for row in self.own_rows()]
            raise AssertionError(f"{error}; it lists {seen}") from None

    def wait_collected(self, folder):
        """Wait until the folder's present content is scanned and has just one row. Returns it."""

        def collected():
            rows = [row for row in self.rows() if row.get("observed_hash") == content_md5(folder)]
            scanned = len(rows) == 1 and rows[0]["skill"]["risk_level"] == "none"
            path = scanned and rows[0].get("install_path", "").replace("\\", "/")
            return path == str(folder) and rows[0]

        return self.wait(collected, f"{folder.name} to be collected")

    @staticmethod
    def wait(condition, what, timeout=PATIENCE):
        return wait_for(condition, what, timeout, interval=0.25)
