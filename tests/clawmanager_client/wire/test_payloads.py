import pytest

from clawmanager_client import Client, RejectedError, Settings, payload_of
from mock_server.contract import document

COMMANDS = document("commands")["x-commands"]


@pytest.fixture
def client(clawmanager_env):
    with Client(Settings.from_env(clawmanager_env)) as client:
        yield client


def test_each_payload_has_the_type_that_the_contract_gives_it(clawmanager, client):
    for name, about in COMMANDS.items():
        clawmanager.enqueue(name, about["example"]["payload"])
        payload = payload_of(client.next_command())
        found = "NoPayload" if payload is None else type(payload).__name__
        assert found == about["payload"]["$ref"].rpartition("/")[2], name


def test_a_payload_that_does_not_fit_still_arrives_and_names_its_field(clawmanager, client):
    clawmanager.enqueue("uninstall_skill", {"target_name": ""})
    with pytest.raises(RejectedError, match="target_name: Field required"):
        payload_of(client.next_command())
