import shutil

import pytest

from clawmanager_client.team import socket_path
from tests.support.team import Redis, Team


@pytest.fixture
def redis_server(tmp_path):
    with Redis(tmp_path / "redis") as server:
        server.wait_until_ready()
        yield server


@pytest.fixture
def team(redis_server, world, tmp_path):
    (shared := tmp_path / "shared").mkdir()
    team = Team(world.mock, redis_server, shared)
    world.env.update(team.env)
    yield team
    shutil.rmtree(socket_path(world.home).parent, ignore_errors=True)
