"""The routes of `openapi/agent.yaml`, with the real server's order of checks and its wording."""

import tempfile

from aiohttp import web

from mock_server.common import Json, Refusal, present, rfc3339, success
from mock_server.http.requests import path_id, read_body, read_form
from mock_server.http.traffic import PackageReply, bearer_token, note
from mock_server.state.instances import InstanceRecord
from mock_server.state.platform import State


class AgentRoutes:
    def __init__(self, state: State) -> None:
        self._state = state

    async def register(self, request: web.Request) -> web.Response:
        if not (token := bearer_token(request)):
            raise Refusal(401, "Agent bootstrap token is required")
        body = await read_body(request)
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

    async def heartbeat(self, request: web.Request) -> web.Response:
        instance, body = self._caller(request), await read_body(request)
        _check_agent(instance, body, "agent id does not match session")
        self._state.instances.heartbeat(instance, body)
        reply = {
            "server_time": rfc3339(self._state.clock.now()),
            "has_pending_command": self._state.commands.has_pending(instance),
            "desired_power_state": instance.desired_power_state,
            "desired_config_revision_id": instance.runtime.get("desired_config_revision_id"),
        }
        return success("Agent heartbeat accepted", present(reply))

    async def report_state(self, request: web.Request) -> web.Response:
        instance, body = self._caller(request), await read_body(request)
        _check_agent(instance, body, "agent id does not match session")
        self._state.instances.report_state(instance, body)
        return success("Agent state reported successfully")

    async def next_command(self, request: web.Request) -> web.Response:
        command = self._state.commands.dispatch(self._caller(request))
        note(request).command_id = command.id if command else None
        data = {"command": command.as_delivered() if command else None}
        return success("Agent next command retrieved successfully", data)

    async def start_command(self, request: web.Request) -> web.Response:
        instance = self._caller(request)
        command_id = note(request).command_id = path_id(request, "Invalid command ID")
        body = await read_body(request)
        _check_agent(instance, body, "Agent ID does not match session")
        self._state.commands.start(self._state.commands.find(instance, command_id), body)
        return success("Agent command marked as started")

    async def finish_command(self, request: web.Request) -> web.Response:
        instance = self._caller(request)
        command_id = note(request).command_id = path_id(request, "Invalid command ID")
        body = await read_body(request)
        command = self._state.commands.find(instance, command_id)
        _check_agent(instance, body, "agent id does not match session")
        self._state.commands.finish(command, body)
        self._state.instance_skills.apply_uninstall(command)
        return success("Agent command result accepted")

    async def report_inventory(self, request: web.Request) -> web.Response:
        instance, body = self._caller(request), await read_body(request)
        _check_agent(instance, body, "Agent ID does not match session")
        self._state.instance_skills.take_inventory(instance, body)
        return success("Agent skill inventory reported successfully")

    async def upload_skill(self, request: web.Request) -> web.Response:
        instance, state = self._caller(request), self._state
        with tempfile.TemporaryFile(dir=state.store) as file:
            form, filename = await read_form(request, file)
            note(request).request = form
            if not filename:
                note(request).breaches.append("the form has no `file` part with a filename")
                raise Refusal(400, "file is required")
            if form.get("agent_id"):
                _check_agent(instance, form, "Agent ID does not match session")
            package = await state.read_package(file, filename)
        skill = state.instance_skills.take_upload(instance, form, package)
        return success("Agent skill package uploaded successfully", skill, 201)

    async def download_skill(self, request: web.Request) -> PackageReply:
        if self._state.rules.download_needs_session:
            self._caller(request)
        return PackageReply(*self._state.library.download(request.match_info["version"]))

    async def get_config_revision(self, request: web.Request) -> web.Response:
        instance = self._caller(request)
        revision = self._state.revisions.get(path_id(request, "Invalid config revision ID"))
        if revision is None:
            raise Refusal(404, "instance config revision not found")
        if revision["instance_id"] != instance.id:
            raise Refusal(403, "Access denied")
        return success("Config revision retrieved successfully", {"revision": revision})

    def _caller(self, request: web.Request) -> InstanceRecord:
        return self._state.instances.authenticate(bearer_token(request))


def _check_agent(instance: InstanceRecord, body: Json, message: str) -> None:
    if instance.agent is None or body["agent_id"] != instance.agent["agent_id"]:
        raise Refusal(403, message)
