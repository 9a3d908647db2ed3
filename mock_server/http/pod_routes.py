"""The routes of `openapi/pod-reports.yaml`."""

import json

from aiohttp import web

from mock_server import contract, go_json
from mock_server.common import Json, Refusal, success
from mock_server.http.requests import read_body
from mock_server.state.platform import State


class PodRoutes:
    def __init__(self, state: State) -> None:
        self._state = state

    async def register_pod(self, request: web.Request) -> web.Response:
        pod = self._state.pods.register(await self._body(request))
        return success("Runtime pod registered successfully", {"pod": pod.view()})

    async def pod_heartbeat(self, request: web.Request) -> web.Response:
        body = await self._body(request)
        self._state.pods.update(self._state.pods.identify(body), {"draining": False, **body})
        return success("Runtime pod heartbeat accepted")

    async def report_pod_metrics(self, request: web.Request) -> web.Response:
        body = await self._body(request)
        self._state.pods.update(self._state.pods.identify(body), body)
        return success("Runtime pod metrics accepted")

    async def report_gateways(self, request: web.Request) -> web.Response:
        body = await self._body(request)
        self._state.pods.take_snapshot(self._state.pods.identify(body), body["gateways"])
        return success("Runtime gateway report accepted")

    async def report_pod_skills(self, request: web.Request) -> web.Response:
        body = await self._body(request)
        schema = contract.operations("agent")["reportInventory"].request_schema or {}
        for item in body.get("instances", []):
            instance = self._state.instances.get(item.get("instance_id", 0))
            if instance is None:
                raise Refusal(500, "instance not found")
            inventory = {
                "agent_id": "pod",
                "mode": body.get("mode") or "full",
                "skills": item.get("skills", []),
            }
            inventory = go_json.decode(json.dumps(inventory).encode(), schema)
            for record in inventory["skills"]:
                if record.get("source") == "runtime":
                    del record["source"]
            if not self._state.rules.drops_pod_skill_reports:
                self._state.instance_skills.take_inventory(instance, inventory)
        return success("Runtime agent skills report accepted")

    async def _body(self, request: web.Request) -> Json:
        if request.headers.get("X-ClawManager-Agent-Token") != self._state.config.report_token:
            raise Refusal(401, "invalid runtime agent token")
        return await read_body(request)
