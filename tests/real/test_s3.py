"""Tenant sources against a real S3 server on loopback."""

import io
import json
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from minio import Minio

from clawmanager_client._base.deadline import Deadline
from clawmanager_client._base.variables import Variables
from clawmanager_client.skills._model import SkillLayout
from clawmanager_client.skills._sources.sync import Sync
from clawmanager_client.skills._sources.tenant import BucketTenant
from clawmanager_client.skills._store.store import SkillStore
from mock_server.launch import AgentProcess, clean_environment
from tests.e2e.test_sources import RISKY, outcomes
from tests.support import cli, free_ports, read_tree, skill_md, wait_for, write_skill, write_tree
from tests.support.hubs import make_repository
from tests.support.real_hermes import ask, loads, quieten, venv

pytestmark = pytest.mark.timeout(600)
ACCESS_KEY, SECRET_KEY, BUCKET = "planted-access-key", "planted-secret-key", "hermes-skills"


class Server:
    def __init__(self, folder):
        credentials = [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}]
        identity = {
            "name": "test",
            "credentials": credentials,
            "actions": ["Admin", "Read", "Write", "List"],
        }
        write_tree(folder, {"s3.json": json.dumps({"identities": [identity]})})
        ports = iter(free_ports(8))
        command = ["weed", "server", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3"]
        command += [
            f"-s3.config={folder}/s3.json",
            "-master.volumeSizeLimitMB=64",
            "-master.telemetry=false",
        ]
        command += ["-s3.port.iceberg=0", "-volume.max=20"]
        for part in ("master", "volume", "filer", "s3"):
            command += [f"-{part}.port.grpc={next(ports)}", f"-{part}.port={(port := next(ports))}"]
        self.endpoint = f"127.0.0.1:{port}"
        self.process = AgentProcess(
            command, {**clean_environment(), "HOME": str(folder)}, folder / "log"
        )
        self.client = Minio(self.endpoint, ACCESS_KEY, SECRET_KEY, secure=False)

    def wait_until_ready(self):
        def takes_an_object():
            with (
                suppress(Exception),
                socket.create_connection(("127.0.0.1", int(self.endpoint[10:]))),
            ):
                if not self.client.bucket_exists(BUCKET):
                    self.client.make_bucket(BUCKET)
                self.put({"ready": "yes"})
                return True

        wait_for(takes_an_object, "SeaweedFS", 120)

    def put(self, objects):
        def put(key):
            self.client.put_object(
                BUCKET, key, io.BytesIO(objects[key].encode()), len(objects[key])
            )

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(put, objects))

    def env(self, tenant):
        return {
            "CLAWMANAGER_SKILLS_TENANT_ID": tenant,
            "MINIO_ENDPOINT": self.endpoint,
            "MINIO_ACCESS_KEY": ACCESS_KEY,
            "MINIO_SECRET_KEY": SECRET_KEY,
            "MINIO_USE_SSL": "false",
        }


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("s3"))
    with server.process:
        server.wait_until_ready()
        yield server


def test_two_tenants_each_get_their_own(s3, tmp_path):
    for tenant in ("acme", "acme-2"):
        s3.put(
            {
                f"{tenant}/pirate/SKILL.md": skill_md("pirate", tenant),
                f"{tenant}/_soul/SOUL.md": tenant,
            }
        )
    s3.put({"acme-2/only-theirs/SKILL.md": "x", "acme/mine/SKILL.md": "x"})
    builtin = write_skill(tmp_path / "builtin/pirate", "Built in.").parent
    for tenant, others in (("acme", "mine"), ("acme-2", "only-theirs")):
        home, env = tmp_path / tenant, {"CLAWMANAGER_SKILLS_BUILTIN_DIR": str(builtin)}
        write_skill(home / "skills/category/mine")
        assert cli(home, "skills", "sync", env=env).returncode == 0
        seen = outcomes(cli(home, "skills", "sync", "--json", env={**env, **s3.env(tenant)}))
        assert seen == {
            "pirate": "updated",
            "SOUL.md": "installed",
            others: "skipped" if others == "mine" else "installed",
        }
        cli(home, "skills", "sync", env=env)  # As from a terminal that lacks the credentials.
        assert (home / "skills/pirate/SKILL.md").read_text() == skill_md("pirate", tenant)
        assert (home / "SOUL.md").read_text() == tenant


def test_more_than_a_page_and_only_what_changed_is_downloaded(s3, tmp_path, monkeypatch):
    objects = {f"big/s{n // 100}/f{n}": str(n) for n in range(1100)}
    s3.put({**objects, **{f"big/s{n}/SKILL.md": skill_md(f"s{n}") for n in range(11)}})
    store, downloads = SkillStore(SkillLayout([tmp_path / "skills"]), tmp_path / "state", 1), []
    get, list_objects = Minio.get_object, Minio.list_objects
    monkeypatch.setattr(
        Minio,
        "get_object",
        lambda self, **at: downloads.append(at["object_name"]) or get(self, **at),
    )

    def sync():
        downloads.clear()
        return sorted(
            {
                event.outcome
                for event in Sync(store, Deadline(200)).run(
                    [BucketTenant.from_env(Variables(s3.env("big")))]
                )
            }
        )

    assert (sync(), len(read_tree(tmp_path / "skills")), len(downloads)) == (
        ["installed"],
        1111,
        1111,
    )
    s3.put({"big/s3/f333": "changed"})
    assert (sync(), downloads) == (["unchanged", "updated"], ["big/s3/f333"])

    def breaks_halfway(self, *arguments, **options):
        for number, item in enumerate(list_objects(self, *arguments, **options)):
            if number == 500:  # The next page is then asked of a server that has gone.
                self._base_url._url = self._base_url._url._replace(
                    netloc=f"127.0.0.1:{free_ports(1)[0]}"
                )
            yield item

    monkeypatch.setattr(Minio, "list_objects", breaks_halfway)
    assert (sync(), len(read_tree(tmp_path / "skills"))) == (["error"], 1111)


@pytest.mark.parametrize("shape", ["object", "list"])
def test_both_manifest_shapes_publish_and_unpublish(s3, world, tmp_path, shape):
    entry = {"source": "https://example.invalid/hub"}
    manifest = (
        [{"name": "hubbed", **entry}]
        if shape == "list"
        else {"version": 1, "skills": {"hubbed": entry}}
    )
    s3.put(
        {
            f"{shape}/.manifest.json": json.dumps(manifest),
            **{f"{shape}/{n}/SKILL.md": RISKY for n in ("hubbed", "own")},
        }
    )
    world.env.update(s3.env(shape))
    assert (
        world.cli("skills", "publish", write_skill(tmp_path / "new", **{".env": "A=1"})).returncode
        == 0
    )
    stored = json.loads(s3.client.get_object(BUCKET, f"{shape}/.manifest.json").data)
    assert (stored[1] if shape == "list" else stored["skills"]["new"])["user_modified"] is True
    assert outcomes(world.cli("skills", "sync", "--json")) == {
        "hubbed": "blocked",
        "own": "installed",
        "new": "installed",
    }
    assert list(read_tree(world.skills / "new")) == ["SKILL.md"]
    assert world.cli("skills", "unpublish", "new").returncode == 0
    assert outcomes(world.cli("skills", "sync", "--json"))["new"] == "removed"


def test_each_source_reaches_the_platform_and_hermes_and_an_outage_removes_nothing(
    s3, world, tmp_path
):
    s3.put({"live/from-tenant/SKILL.md": skill_md("from-tenant"), "live/_soul/SOUL.md": "Arr."})
    make_repository(write_skill(tmp_path / "repo/from-hub").parent)()
    quieten(world.home)
    ask(
        world.home,
        "from hermes_cli.config import ensure_hermes_home\nanswer = ensure_hermes_home()",
    )
    assert "Hermes" in (world.home / "SOUL.md").read_text()
    env = {
        **s3.env("live"),
        "HERMES_BIN": str(venv() / "bin/hermes"),
        "CLAWMANAGER_SKILLS_BUILTIN_DIR": str(
            write_skill(tmp_path / "builtin/from-builtin").parent
        ),
        "CLAWMANAGER_SKILLS_HUBS": f"git+file://{tmp_path}/repo",
        "CLAWMANAGER_SKILLS_SYNC_SECONDS": "1",
        "CLAWMANAGER_AGENT_LOG_LEVEL": "debug",
    }
    agent, names = world.start(env), ["from-tenant", "from-builtin", "from-hub"]
    world.wait_listed(*names)
    assert (loads(world.home, *names), (world.home / "SOUL.md").read_text()) == (names, "Arr.")
    refused = world.cli("skills", "sync", env={**env, "MINIO_SECRET_KEY": f"wrong-{SECRET_KEY}"})
    assert "SignatureDoesNotMatch" in refused.stdout

    s3.process.stop(signal.SIGKILL)
    wait_for(lambda: world.health()["skill_sources"]["tenant"]["status"] == "error", "the outage")
    assert set(world.listed()) == set(names)
    said = (
        agent.output()
        + refused.stdout
        + json.dumps(world.mock.requests())
        + str(read_tree(world.state))
    )
    assert not [key for key in (ACCESS_KEY, SECRET_KEY) if key in said]
    s3.process.start()
    s3.wait_until_ready()
