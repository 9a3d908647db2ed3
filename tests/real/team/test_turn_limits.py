"""Every turn ends, and the worker outlasts what Redis and other members do to it."""

import json
import socket
import threading
from contextlib import suppress

import pytest

from clawmanager_client.team import socket_path
from tests.support import wait_for
from tests.support.team import Redis
from tests.support.team_runtime import Runtime

pytestmark = pytest.mark.clawmanager(dialect="later")
DONE = {"status": "succeeded", "summary": "Done."}


def connected(world, **env):
    world.env.update(env)
    world.start()
    (runtime := Runtime(socket_path(world.home))).listen()
    return runtime


def failure_of(team, name):
    assert team.outcome(name)["outcomes"] == ["failed"]
    return team.events(name, "task_failed")[0]["error"]


def finish_next(team, runtime, name="next"):
    team.assign(name, "Go on.")
    assert "Go on." in runtime.order()["text"]
    assert runtime.tool("team_complete_task", **DONE)["ok"]
    assert team.outcome(name)["outcomes"] == ["succeeded"]


def test_a_turn_ends_at_its_limit_which_a_restart_does_not_renew(world, team):
    runtime = connected(world)
    team.assign("hung", "Hang.")
    turn = runtime.order()["turn"]
    (record,) = world.home.glob("hermes-agent/team/work-*.json")
    world.agent.stop()
    saved = json.loads(record.read_text())
    saved["data"]["started_at"] -= 7200
    with record.open("r+") as file:  # In place, or it would count as a restored backup.
        json.dump(saved, file)
        file.truncate()
    runtime.connection.close()
    world.env["CLAWMANAGER_TEAM_TURN_TIMEOUT"] = "1h"
    world.start()
    assert failure_of(team, "hung") == "It was stopped at its time limit of 60 minutes."
    runtime.listen()
    assert runtime.order() == {"op": "cancel", "turn": turn}
    assert not runtime.tool("team_complete_task", **DONE)["ok"]
    runtime.end(interrupted=True)
    finish_next(team, runtime)


def test_a_turn_that_hangs_after_its_result_is_stopped_too(world, team):
    runtime = connected(world, CLAWMANAGER_TEAM_TURN_TIMEOUT="8")
    finish_next(team, runtime)
    assert runtime.order()["op"] == "cancel"
    assert team.outcome("next")["outcomes"] == ["succeeded"]


@pytest.mark.parametrize("how", ["ended", "frozen"])
def test_work_fails_once_the_runtime_has_been_away_too_long(world, team, how):
    def presence():
        return json.loads(team.redis.client.hget("claw:team:1:presence", "worker"))

    runtime = connected(world, CLAWMANAGER_TEAM_RUNTIME_TIMEOUT="12")
    team.assign("left", "Work.")
    runtime.order()
    wait_for(lambda: presence()["availability"] == "busy")
    if how == "ended":
        runtime.connection.shutdown(socket.SHUT_RDWR)
    else:
        runtime.tell(op="alive", seconds=0.1)
    wait_for(lambda: presence()["availability"] == "blocked")
    assert ("currentTaskId" in presence(), team.check("left")["status"]) == (False, "unknown")
    assert "hermes went away, and was not back after 12 seconds" in failure_of(team, "left")


def test_a_turn_stops_when_its_root_task_is_over(world, team):
    runtime = connected(world)
    team.assign("moot", "Work.")
    turn = runtime.order()["turn"]
    team.mock.operate("finish_root_task")
    assert runtime.order() == {"op": "cancel", "turn": turn}
    assert team.items()["moot", 1]["outcomes"] == []


def test_an_operator_lists_and_cancels_work_from_any_shell(world, team, tmp_path):
    assert "no Team worker answers" in world.cli("team", "list").stderr
    runtime = connected(world, TMPDIR=str(tmp_path))
    for name in ("first", "second"):
        team.assign(name, "Write \x1b[2Jthe notes.")
    turn = runtime.order()["turn"]
    wait_for(lambda: team.events("second"))
    listed = world.cli("team", "list", env={"TMPDIR": "/var/tmp"}).stdout
    assert [line.split()[:4:3] for line in listed.splitlines()[1:]] == [
        ["first", "running"],
        ["second", "queued"],
    ]
    assert "\x1b" not in listed
    assert "no open assignment" in world.cli("team", "cancel", "third").stderr
    for name in ("second", "team-1-task-1/first"):
        assert world.cli("team", "cancel", name).returncode == 0
    assert runtime.order() == {"op": "cancel", "turn": turn}
    assert {failure_of(team, name) for name in ("first", "second")} == {
        "An operator cancelled this assignment."
    }
    runtime.end(interrupted=True)
    finish_next(team, runtime)


def test_the_worker_follows_a_failover(world, team, tmp_path):
    def port_of(server):
        return server.client.connection_pool.connection_kwargs["port"]

    def pump(source, sink):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    def serve():
        """Like a Kubernetes Service, it sends only new connections to the new primary."""
        with suppress(OSError):
            while client := service.accept()[0]:
                server = socket.create_connection(("127.0.0.1", port_of(primaries[-1])))
                for ends in ((client, server), (server, client)):
                    threading.Thread(target=pump, args=ends, daemon=True).start()

    primaries = [team.redis]
    with Redis(tmp_path / "new") as new, socket.create_server(("127.0.0.1", 0)) as service:
        new.wait_until_ready()
        threading.Thread(target=serve, daemon=True).start()
        url = team.redis.worker_url.replace(
            f":{port_of(team.redis)}", f":{service.getsockname()[1]}"
        )
        runtime = connected(world, CLAWMANAGER_TEAM_REDIS_URL=url)
        wait_for(lambda: team.redis.client.hget("claw:team:1:presence", "worker"))
        primaries.append(new)
        team.redis.client.execute_command("REPLICAOF", "127.0.0.1", port_of(new))
        envelope = {"messageId": "m", "taskId": "t", "assignmentId": "a", "text": "After it."}
        new.client.xadd("claw:team:1:inbox:worker", {"payload": json.dumps(envelope)})
        wait_for(lambda: "task_started" in str(new.client.xrange("claw:team:1:events")))
        assert "After it." in runtime.order()["text"]


def test_an_envelope_of_millions_of_values_is_refused(world, team):
    connected(world)
    payload = b'{"messageId": "m", "taskId": "t", "x": [' + b"[]," * 2_700_000 + b"1]}"
    team.redis.client.xadd("claw:team:1:inbox:worker", {"payload": payload})
    (letter,) = wait_for(lambda: team.redis.client.xrange("claw:team:1:dlq"))
    assert b"limit of 200,000 values" in letter[1][b"payload"]


def test_a_second_worker_with_the_same_identity_is_named(world, team, tmp_path):
    runtime = connected(world)
    wait_for(lambda: team.redis.client.get("claw:team:1:worker:worker"))
    world.restart()
    runtime.listen()
    finish_next(team, runtime)
    runtime.end()
    assert world.succeed("health_check")["health"]["team"]["status"] == "ok"
    team.redis.client.set("claw:team:1:worker:worker", "the other's id")
    finish_next(team, runtime, "another")
    wait_for(lambda: "another worker" in world.succeed("health_check")["health"]["team"]["reason"])
