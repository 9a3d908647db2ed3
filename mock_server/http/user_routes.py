"""The routes of `openapi/user.yaml`: the few that ClawManager's own web page calls."""

import re
import secrets
import tempfile
from itertools import islice
from pathlib import Path

from aiohttp import web

from mock_server.common import Json, Refusal, present, success
from mock_server.http.requests import path_id, read_body, read_form
from mock_server.injected import resource_variables
from mock_server.state.instances import InstanceRecord
from mock_server.state.platform import State
from mock_server.state.pods import Binding
from mock_server.state.scheduler import Scheduler
from mock_server.state.skill_hub import SkillHub

_RUNTIME_COMMANDS = {
    "start": "start_openclaw",
    "stop": "stop_openclaw",
    "restart": "restart_openclaw",
    "collect-system-info": "collect_system_info",
    "health-check": "health_check",
}


class UserRoutes:
    def __init__(self, state: State, scheduler: Scheduler) -> None:
        self._state = state
        self._scheduler = scheduler

    async def login(self, request: web.Request) -> web.Response:
        await read_body(request)
        return success("Login successful", {"access_token": secrets.token_hex(16)})

    async def list_library(self, request: web.Request) -> web.Response:
        skills = map(self._state.instance_skills.describe, self._state.library.uploaded())
        return success("Skills retrieved successfully", list(skills))

    async def import_skill(self, request: web.Request) -> web.Response:
        state = self._state
        with tempfile.TemporaryFile(dir=state.store) as file:
            _, filename = await read_form(request, file)
            if not filename:
                raise Refusal(400, "file is required")
            package = await state.read_package(file, filename)
        skill = state.instance_skills.describe(state.library.add(package, filename))
        return success("Skills imported successfully", [skill], 201)

    async def create_resource(self, request: web.Request) -> web.Response:
        body, channels = await read_body(request), self._state.channels
        if body["resource_type"] != "channel":
            raise Refusal(400, "the mock takes only resources of type channel")
        channels[len(channels) + 1] = body["resource_key"], body["content"].get("config", {})
        return success("OpenClaw config resource created successfully", {"id": len(channels)}, 201)

    async def create_instance(self, request: web.Request) -> web.Response:
        body, state = await read_body(request), self._state
        chosen = body.get("openclaw_config_plan", {}).get("resource_ids", [])
        if not state.channels.keys() >= set(chosen):
            raise Refusal(404, "openclaw config resource not found")
        instance = state.instances.add(max(state.instances, default=0) + 1, body["type"])
        instance.name = body["name"]
        instance.variables["CLAWMANAGER_AGENT_DISK_LIMIT_BYTES"] = str(body["disk_gb"] << 30)
        if chosen:
            channels = dict(state.channels[number] for number in chosen)
            instance.variables |= resource_variables("channels", channels)
        if body.get("mode") != "pro":
            self._make_lite(instance)
        for skill_id in body.get("skill_ids", []):
            state.instance_skills.attach(instance, skill_id)
        created = {"id": instance.id, "name": body["name"], "type": instance.type}
        return success("Instance created successfully", created, 201)

    def _make_lite(self, instance: InstanceRecord) -> None:
        state = self._state
        binding = Binding(instance.id, {"instance_agent": True}, generation=1)
        workspace = f"{instance.type}/user-1/instance-{instance.id}"
        binding.home = Path(state.config.workspace_root, workspace, "home", f".{instance.type}")
        try:
            binding.home.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise Refusal(500, f"failed to create the workspace: {error}") from None
        state.pods.bindings[instance.id] = binding

    async def list_all_instances(self, request: web.Request) -> web.Response:
        page, limit = request.query.get("page", "1"), request.query.get("limit", "20")
        if not all(re.fullmatch(r"[1-9][0-9]{0,8}", number) for number in (page, limit)):
            raise Refusal(400, "page and limit must be whole numbers from 1")
        instances, end = self._state.instances, int(page) * int(limit)
        listed = list(map(self._view, islice(instances.values(), end - int(limit), end)))
        data = {"instances": listed or None, "total": len(instances)}
        return success("Instances retrieved successfully", data)

    list_own_instances = list_all_instances

    async def get_instance(self, request: web.Request) -> web.Response:
        instance = self._view(self._instance(request))
        return success("Instance retrieved successfully", {"instance": instance})

    def _view(self, instance: InstanceRecord) -> Json:
        binding = self._state.pods.bindings.get(instance.id)
        return present(
            {
                "id": instance.id,
                "user_id": 1,
                "name": instance.name or f"instance-{instance.id}",
                "type": instance.type,
                "instance_mode": "lite" if binding else "pro",
                "status": binding.state.replace("pending", "creating") if binding else "running",
                "runtime_error_message": binding.error_message if binding else None,
            }
        )

    async def restart_instance(self, request: web.Request) -> web.Response:
        fields = {"instance_id": self._binding(request).instance_id, "as_before": True}
        await self._scheduler.start_gateway(fields)
        return success("Instance restarted successfully")

    async def grant_access(self, request: web.Request) -> web.Response:
        token = self._binding(request).access_token
        return success("Access token generated successfully", {"token": token})

    def _binding(self, request: web.Request) -> Binding:
        binding = self._state.pods.bindings.get(self._instance(request).id)
        if binding is None:
            raise Refusal(400, "the mock has this route only for Lite instances")
        return binding

    async def get_runtime(self, request: web.Request) -> web.Response:
        instance = self._instance(request)
        newest = reversed(self._state.commands.of(instance)[-20:])
        details: Json = {
            "runtime": instance.runtime_view(),
            "agent": instance.agent_view(self._state.clock.now()),
            "commands": [command.view() for command in newest],
        }
        if self._state.rules.has_governance:
            info = instance.runtime.get("system_info") or {}
            status = info.get("llm_config_status", "unknown")
            details["llm_governance"] = {
                "config_status": status,
                "is_compliant": status != "external",
            }
        return success("Instance runtime details retrieved successfully", present(details))

    async def queue_runtime_command(self, request: web.Request) -> web.Response:
        instance = self._instance(request)
        if not (command_type := _RUNTIME_COMMANDS.get(request.match_info["command"])):
            raise Refusal(400, "Invalid runtime command")
        command = self._state.commands.enqueue(instance, command_type)
        return success("Instance runtime command created successfully", command.view(), 201)

    async def list_instance_skills(self, request: web.Request) -> web.Response:
        return success(
            "Instance skills retrieved successfully", self._rows(self._instance(request))
        )

    async def attach_skill(self, request: web.Request) -> web.Response:
        instance, body = self._instance(request), await read_body(request)
        self._state.instance_skills.attach(instance, body["skill_id"])
        rows = (row for row in self._rows(instance) if row["skill_id"] == body["skill_id"])
        if not (row := next(rows, None)):  # An uninstall that claims a later end has removed it.
            raise Refusal(500, "instance skill not found after attach")
        return success("Skill attached to instance successfully", row, 201)

    async def detach_skill(self, request: web.Request) -> web.Response:
        skill_id = path_id(request, "invalid skill ID", "skill_id")
        self._state.instance_skills.detach(self._instance(request), skill_id)
        return success("Skill removed from instance successfully")

    async def sync_instance_skills(self, request: web.Request) -> web.Response:
        command = SkillHub(self._state, self._instance(request)).sync()
        return success("Skill inventory sync requested", command.view())

    async def change_instance_skill(self, request: web.Request) -> web.Response:
        hub = SkillHub(self._state, self._instance(request))
        actions = {
            "restore": hub.restore,
            "save-back-to-library": hub.save_back,
            "import-to-library": hub.import_to_library,
            "publish-to-hub": hub.publish,
        }
        if not (action := actions.get(request.match_info["action"])):
            raise Refusal(404, "there is no such action")
        return success("Done", action(path_id(request, "invalid skill ID", "skill_id")))

    async def install_from_hub(self, request: web.Request) -> web.Response:
        instance = self._state.instance((await read_body(request))["instance_id"])
        if not self._state.rules.has_skill_hub:
            raise Refusal(404, "this dialect has no Skill Hub")
        self._state.instance_skills.attach(instance, path_id(request, "invalid skill ID"))
        return success("Skill installed to instance successfully", None, 201)

    def _rows(self, instance: InstanceRecord) -> list[Json]:
        state, fields = self._state, ["status", "source_type", "install_path", "observed_hash"]
        if state.rules.has_skill_hub:
            fields += ["workspace_dir", "content_diverged"]
        return [
            {
                "instance_id": instance.id,
                "skill_id": row["skill_id"],
                **present({field: row[field] for field in fields}),
                "skill": state.instance_skills.describe(state.library.skills[row["skill_id"]]),
            }
            for row in state.instance_skills.view(instance)
        ]

    def _instance(self, request: web.Request) -> InstanceRecord:
        instance = self._state.instances.get(path_id(request, "Invalid instance ID"))
        if instance is None:
            raise Refusal(404, "Instance not found")
        return instance
