"""The routes of `openapi/agent.yaml`, with the real server's order of checks and its wording."""

import asyncio
import re
import tempfile
from collections.abc import Awaitable, Callable

from aiohttp import web

from mock_server import contract, go_json
from mock_server.common import Json, Refusal, present, rfc3339, success
from mock_server.http.forms import read_form
from mock_server.http.traffic import PackageReply, bearer_token, note
from mock_server.packages import read_package
from mock_server.state.instances import InstanceRecord
from mock_server.state.platform import State

Handler = Callable[[web.Request], Awaitable[web.Response | PackageReply]]


class AgentRoutes:
    def __init__(self, state: State) -> None:
        self._state = state

    def handlers(self) -> dict[str, Handler]:
        return {
            "register": self._register,
            "heartbeat": self._heartbeat,
            "reportState": self._report_state,
            "nextCommand": self._next_command,
            "startCommand": self._start,
            "finishCommand": self._finish,
            "reportInventory": self._inventory,
            "uploadSkill": self._upload,
            "downloadSkill": self._download,
            "getConfigRevision": self._revision,
        }

    async def _register(self, request: web.Request) -> web.Response:
        if not (token := bearer_token(request)):
            raise Refusal(401, "Agent bootstrap token is required")
        body = await _body(request, "register")
        instance = self._state.instances.register(token, body, request.remote)
        note(request).instance_id = instance.id
        session = {
            "session_token": instance.session_token,
            "session_expires_at": rfc3339(instance.session_expires),
            "heartbeat_interval_seconds": self._state.config.heartbeat_interval,
            "command_poll_interval_seconds": self._state.config.poll_interval,
            "server_time": rfc3339(self._state.clock.now()),
        }
        return success("Agent registered successfully", session)

    async def _heartbeat(self, request: web.Request) -> web.Response:
        instance, body = self._caller(request), await _body(request, "heartbeat")
        _check_agent(instance, body, "agent id does not match session")
        self._state.instances.heartbeat(instance, body)
        reply = {
            "server_time": rfc3339(self._state.clock.now()),
            "has_pending_command": self._state.commands.has_pending(instance),
            "desired_power_state": instance.desired_power_state,
            "desired_config_revision_id": instance.runtime.get("desired_config_revision_id"),
        }
        return success("Agent heartbeat accepted", present(reply))

    async def _report_state(self, request: web.Request) -> web.Response:
        instance, body = self._caller(request), await _body(request, "reportState")
        _check_agent(instance, body, "agent id does not match session")
        self._state.instances.report_state(instance, body)
        return success("Agent state reported successfully")

    async def _next_command(self, request: web.Request) -> web.Response:
        command = self._state.commands.dispatch(self._caller(request))
        note(request).command_id = command.id if command else None
        data = {"command": command.as_delivered() if command else None}
        return success("Agent next command retrieved successfully", data)

    async def _start(self, request: web.Request) -> web.Response:
        instance = self._caller(request)
        command_id = note(request).command_id = path_id(request, "Invalid command ID")
        body = await _body(request, "startCommand")
        _check_agent(instance, body, "Agent ID does not match session")
        self._state.commands.start(self._state.commands.find(instance, command_id), body)
        return success("Agent command marked as started")

    async def _finish(self, request: web.Request) -> web.Response:
        instance = self._caller(request)
        command_id = note(request).command_id = path_id(request, "Invalid command ID")
        body = await _body(request, "finishCommand")
        command = self._state.commands.find(instance, command_id)
        _check_agent(instance, body, "agent id does not match session")
        self._state.commands.finish(command, body)
        self._state.instance_skills.apply_uninstall(command)
        return success("Agent command result accepted")

    async def _inventory(self, request: web.Request) -> web.Response:
        instance, body = self._caller(request), await _body(request, "reportInventory")
        _check_agent(instance, body, "Agent ID does not match session")
        self._state.instance_skills.take_inventory(instance, body)
        return success("Agent skill inventory reported successfully")

    async def _upload(self, request: web.Request) -> web.Response:
        instance, state = self._caller(request), self._state
        with tempfile.TemporaryFile(dir=state.store) as file:
            form, filename = await read_form(request, file)
            note(request).request = form
            if not filename:
                note(request).breaches.append("the form has no `file` part with a filename")
                raise Refusal(400, "file is required")
            if form.get("agent_id"):
                _check_agent(instance, form, "Agent ID does not match session")
            arguments = (file, filename, state.config.dialect, state.store)
            package = await asyncio.to_thread(read_package, *arguments)
        skill = state.instance_skills.take_upload(instance, form, package)
        return success("Agent skill package uploaded successfully", skill, 201)

    async def _download(self, request: web.Request) -> PackageReply:
        if self._state.rules.download_needs_session:
            self._caller(request)
        return PackageReply(*self._state.library.download(request.match_info["version"]))

    async def _revision(self, request: web.Request) -> web.Response:
        instance = self._caller(request)
        revision = self._state.revisions.get(path_id(request, "Invalid config revision ID"))
        if revision is None:
            raise Refusal(404, "instance config revision not found")
        if revision["instance_id"] != instance.id:
            raise Refusal(403, "Access denied")
        return success("Config revision retrieved successfully", {"revision": revision})

    def _caller(self, request: web.Request) -> InstanceRecord:
        return self._state.instances.authenticate(bearer_token(request))


async def _body(request: web.Request, operation: str) -> Json:
    return go_json.decode(
        await request.read(), contract.operations("agent")[operation].request_schema or {}
    )


def _check_agent(instance: InstanceRecord, body: Json, message: str) -> None:
    if instance.agent is None or body["agent_id"] != instance.agent["agent_id"]:
        raise Refusal(403, message)


def path_id(request: web.Request, message: str, name: str = "id") -> int:
    text = request.match_info[name]
    if not re.fullmatch(r"[+-]?[0-9]{1,19}", text) or not -(2**63) <= int(text) < 2**63:
        raise Refusal(400, message)
    return int(text)
