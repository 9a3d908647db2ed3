"""The routes of `openapi/user.yaml`: the few that ClawManager's own web page calls."""

import asyncio
import json
import secrets
import tempfile
from collections.abc import Awaitable, Callable

from aiohttp import web

from mock_server import contract, go_json
from mock_server.common import Json, Refusal, present, success
from mock_server.http.agent_routes import path_id
from mock_server.http.forms import read_form
from mock_server.packages import read_package
from mock_server.state.instances import Instance
from mock_server.state.platform import State

_RUNTIME_COMMANDS = {
    "start": "start_openclaw",
    "stop": "stop_openclaw",
    "restart": "restart_openclaw",
    "collect-system-info": "collect_system_info",
    "health-check": "health_check",
}


class UserRoutes:
    def __init__(self, state: State) -> None:
        self._state = state

    def handlers(self) -> dict[str, Callable[[web.Request], Awaitable[web.Response]]]:
        return {
            "login": self._login,
            "listLibrary": self._list_library,
            "importSkill": self._import_skill,
            "createResource": self._create_resource,
            "createInstance": self._create_instance,
            "getRuntime": self._get_runtime,
            "queueRuntimeCommand": self._queue_command,
            "listInstanceSkills": self._list_skills,
            "attachSkill": self._attach,
            "detachSkill": self._detach,
        }

    async def _login(self, request: web.Request) -> web.Response:
        await _body(request, "login")
        return success("Login successful", {"access_token": secrets.token_hex(16)})

    async def _list_library(self, request: web.Request) -> web.Response:
        skills = map(self._state.instance_skills.describe, self._state.library.uploaded())
        return success("Skills retrieved successfully", list(skills))

    async def _import_skill(self, request: web.Request) -> web.Response:
        state = self._state
        with tempfile.TemporaryFile(dir=state.store) as file:
            _, filename = await read_form(request, file)
            if not filename:
                raise Refusal(400, "file is required")
            arguments = (file, filename, state.config.dialect, state.store)
            package = await asyncio.to_thread(read_package, *arguments)
        skill = state.instance_skills.describe(state.library.add(package, filename))
        return success("Skills imported successfully", [skill], 201)

    async def _create_resource(self, request: web.Request) -> web.Response:
        body, channels = await _body(request, "createResource"), self._state.channels
        if body["resource_type"] != "channel":
            raise Refusal(400, "the mock takes only resources of type channel")
        channels[len(channels) + 1] = body["resource_key"], body["content"].get("config", {})
        return success("OpenClaw config resource created successfully", {"id": len(channels)}, 201)

    async def _create_instance(self, request: web.Request) -> web.Response:
        body, state = await _body(request, "createInstance"), self._state
        if body.get("mode") != "pro":
            raise Refusal(400, "the mock creates only instances of mode pro here")
        chosen = body.get("openclaw_config_plan", {}).get("resource_ids", [])
        if not state.channels.keys() >= set(chosen):
            raise Refusal(404, "openclaw config resource not found")
        instance = state.instances.add(max(state.instances, default=0) + 1, body["type"])
        instance.variables["CLAWMANAGER_AGENT_DISK_LIMIT_BYTES"] = str(body["disk_gb"] << 30)
        if chosen:
            channels = json.dumps(dict(state.channels[number] for number in chosen))
            for prefix in ("HERMES", "RUNTIME", "OPENCLAW"):
                instance.variables[f"CLAWMANAGER_{prefix}_CHANNELS_JSON"] = channels
        for skill_id in body.get("skill_ids", []):
            state.instance_skills.attach(instance, skill_id)
        created = {"id": instance.id, "name": body["name"], "type": instance.type}
        return success("Instance created successfully", created, 201)

    async def _get_runtime(self, request: web.Request) -> web.Response:
        instance = self._instance(request)
        newest = reversed(self._state.commands.of(instance)[-20:])
        details = {
            "runtime": instance.runtime_view(),
            "agent": instance.agent_view(self._state.clock.now()),
            "commands": [command.view() for command in newest],
        }
        return success("Instance runtime details retrieved successfully", present(details))

    async def _queue_command(self, request: web.Request) -> web.Response:
        instance = self._instance(request)
        if not (command_type := _RUNTIME_COMMANDS.get(request.match_info["command"])):
            raise Refusal(400, "Invalid runtime command")
        command = self._state.commands.enqueue(instance, command_type)
        return success("Instance runtime command created successfully", command.view(), 201)

    async def _list_skills(self, request: web.Request) -> web.Response:
        return success(
            "Instance skills retrieved successfully", self._rows(self._instance(request))
        )

    async def _attach(self, request: web.Request) -> web.Response:
        instance, body = self._instance(request), await _body(request, "attachSkill")
        self._state.instance_skills.attach(instance, body["skill_id"])
        rows = (row for row in self._rows(instance) if row["skill_id"] == body["skill_id"])
        if not (row := next(rows, None)):  # An uninstall that claims a later end has removed it.
            raise Refusal(500, "instance skill not found after attach")
        return success("Skill attached to instance successfully", row, 201)

    async def _detach(self, request: web.Request) -> web.Response:
        skill_id = path_id(request, "invalid skill ID", "skill_id")
        self._state.instance_skills.detach(self._instance(request), skill_id)
        return success("Skill removed from instance successfully")

    def _rows(self, instance: Instance) -> list[Json]:
        state, fields = self._state, ("status", "source_type", "install_path", "observed_hash")
        return [
            {
                "instance_id": instance.id,
                "skill_id": row["skill_id"],
                **present({field: row[field] for field in fields}),
                "skill": state.instance_skills.describe(state.library.skills[row["skill_id"]]),
            }
            for row in state.instance_skills.view(instance)
        ]

    def _instance(self, request: web.Request) -> Instance:
        instance = self._state.instances.get(path_id(request, "Invalid instance ID"))
        if instance is None:
            raise Refusal(404, "Instance not found")
        return instance


async def _body(request: web.Request, operation: str) -> Json:
    schema = contract.operations("user")[operation].request_schema
    return go_json.decode(await request.read(), schema or {})
