import json

import pytest
import yaml

from clawmanager_client.agent import Bootstrap
from clawmanager_client.toolkit import FileError, JsonFile, ManagedKeys, ManagedValue, YamlFile
from tests.support import injected, read_tree

PORT, TOKEN = ("gateway", "port"), ("channels", "slack", "token")


class Config:
    def __init__(self, folder, kind):
        self.path, self.kind = folder / "config", kind

    def write(self, data):
        self.path.write_text(json.dumps(data) if self.kind is JsonFile else yaml.safe_dump(data))

    def read(self):
        return yaml.safe_load(self.path.read_text()) or {}

    def apply(self, wanted, env=(), **options):
        keys = ManagedKeys(self.path.with_name("state"), Bootstrap.from_env(dict(env)), **options)
        keys.apply(self.kind(self.path), wanted)
        return keys.changes


@pytest.fixture(params=[JsonFile, YamlFile])
def config(request, tmp_path):
    return Config(tmp_path, request.param)


def test_the_users_value_comes_back_when_ours_is_withdrawn(config):
    config.write(own := {"theme": "dark", "gateway": {"port": 1}})
    assert config.apply({PORT: ManagedValue(2, public=True), TOKEN: "xoxb-secret"}) == [
        "config: set gateway.port = 2",
        "config: set channels.slack.token = ***",
    ]
    assert config.read()["gateway"] == {"port": 2}
    assert config.apply({PORT: 2, TOKEN: "xoxb-secret"}) == []
    config.apply({PORT: 3})
    assert config.apply({}) == ["config: set gateway.port = ***"]
    assert config.read() == own


@pytest.mark.parametrize("edit", [{"port": 9}, {}], ids=["changed", "deleted"])
def test_an_edit_stays_until_a_different_value_is_injected(config, edit):
    config.apply({PORT: 2, ("name",): "bot"})
    config.write({"gateway": edit, "name": "bot"})
    assert config.apply({PORT: 2, ("name",): "bot"}) == []
    config.apply({PORT: 3, ("name",): "bot"})
    assert config.read()["gateway"] == {"port": 3}


def test_an_essential_value_comes_back_and_so_does_a_deleted_file(config):
    wanted = {PORT: ManagedValue(2, essential=True), ("name",): "bot"}
    config.apply(wanted)
    config.write({"name": "bot"})
    config.apply(wanted)
    assert config.read() == {"name": "bot", "gateway": {"port": 2}}
    config.path.unlink()
    config.apply(wanted)
    assert config.read() == {"name": "bot", "gateway": {"port": 2}}


def test_a_payload_that_cannot_be_read_removes_nothing_of_its_own(config):
    config.apply(
        {TOKEN: ManagedValue("secret", ("channels", "slack")), PORT: ManagedValue(2, ("llm", None))}
    )
    config.apply({}, dict.fromkeys(injected({}), "{broken"))
    assert config.read() == {"channels": {"slack": {"token": "secret"}}}


def test_a_dry_run_writes_nothing(config, tmp_path):
    assert config.apply({PORT: 2}, dry_run=True) == ["config: set gateway.port = ***"]
    assert read_tree(tmp_path) == {}


def test_a_value_in_the_way_of_a_section_is_not_destroyed(config):
    config.write({"gateway": "local"})
    with pytest.raises(FileError, match="has a value at gateway"):
        config.apply({("name",): "bot", PORT: 2})
    assert config.read() == {"gateway": "local"}


def test_a_key_can_move_into_a_section_that_we_wrote_whole(config):
    config.apply({("name",): "bot", ("gateway",): {"port": 1}})
    config.apply({("name",): "bot", PORT: 2})
    assert config.read() == {"name": "bot", "gateway": {"port": 2}}
