"""Clients for both directions of the pod protocol. Each call is described once."""

import time
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import pydantic

from clawmanager_client._base.errors import SettingsError
from clawmanager_client._base.variables import is_http_url
from clawmanager_client._wire.call import Call, Exchange
from clawmanager_client._wire.operations import path_segment
from clawmanager_client._wire.sender import AsyncSender, BlockingSender, Sender, awaiting, blocking
from clawmanager_client.models import pod_control as control
from clawmanager_client.models import pod_reports as reports

T = TypeVar("T")
REPORT_HEADER, CONTROL_HEADER = "X-ClawManager-Agent-Token", "X-ClawManager-Control-Token"
_PREFIX = "/api/v1/runtime-agent"


def _report(route: str, body: pydantic.BaseModel, timeout: float) -> Call[None]:
    def accepted(reply: Any) -> None:
        reports.PodEmptyResponse.model_validate(reply)

    return Call("POST", f"{_PREFIX}/{route}", accepted, timeout, body=body)


def register(
    self: object, pod: reports.PodRegistration, *, timeout: float = 5
) -> Call[reports.Pod]:
    """Add the pod, or update it."""

    def parse(reply: Any) -> reports.Pod:
        return reports.PodRegistrationResponse.model_validate(reply).data.pod

    return Call("POST", f"{_PREFIX}/register", parse, timeout, body=pod)


def heartbeat(self: object, beat: reports.PodHeartbeat, *, timeout: float = 2.5) -> Call[None]:
    """Say that the pod lives. After 10 s without one, its instances are moved elsewhere."""
    return _report("heartbeat", beat, timeout)


def report_metrics(self: object, metrics: reports.PodMetrics, *, timeout: float = 5) -> Call[None]:
    """Send the pod's use of CPU, memory, disk and network."""
    return _report("metrics/report", metrics, timeout)


def report_gateways(
    self: object, report: reports.GatewayReport, *, timeout: float = 4
) -> Call[None]:
    """Send the state of every gateway in the pod."""
    return _report("gateways/report", report, timeout)


def report_skills(
    self: object, report: reports.PodSkillReport, *, timeout: float = 20
) -> Call[None]:
    """Send the skills that its instances have."""
    return _report("skills/report", report, timeout)


def health(self: object, *, timeout: float = 30) -> Call[control.PodHealth]:
    """Ask whether the pod is ready."""
    return Call("GET", "/v1/health", control.PodHealth.model_validate, timeout, bare=True)


def create_gateway(
    self: object, request: control.CreateGateway, *, timeout: float = 30
) -> Call[control.Gateway]:
    """Start a gateway. A conflict is a `RejectedError` with status 409 and the pod's text."""
    return Call("POST", "/v1/gateways", control.Gateway.model_validate, timeout, request, bare=True)


def get_gateway(
    self: object, gateway_id: str, *, timeout: float = 30
) -> Call[control.GatewayStatus]:
    """Ask for one gateway's state. An unknown one is a `RejectedError` with status 404."""
    path = f"/v1/gateways/{path_segment(gateway_id)}"
    return Call("GET", path, control.GatewayStatus.model_validate, timeout, bare=True)


def delete_gateway(self: object, gateway_id: str, *, timeout: float = 30) -> Call[None]:
    """Stop a gateway, and free its port."""
    return Call(
        "DELETE", f"/v1/gateways/{path_segment(gateway_id)}", lambda _: None, timeout, bare=True
    )


def drain(self: object, draining: bool = True, *, timeout: float = 30) -> Call[control.Drain]:
    """Have the pod refuse new gateways, or with False accept them again."""
    body = control.Drain(draining=draining)
    return Call("POST", "/v1/drain", control.Drain.model_validate, timeout, body, bare=True)


def resync_skills(
    self: object, instance_id: int = 0, *, timeout: float = 30
) -> Call[control.ResyncResult]:
    """Have the pod report the skills of one instance, or with 0 of all."""
    body, parse = control.Resync(instance_id=instance_id), control.ResyncResult.model_validate
    return Call("POST", "/v1/skills/resync", parse, timeout, body, bare=True)


class _TokenClient(Sender):
    _header: ClassVar[str]

    def __init__(
        self, base_url: str, token: str, *, proxy: str | None = None, ca_file: Path | None = None
    ) -> None:
        if not is_http_url(base_url):
            raise SettingsError("base_url must look like http://host:9001")
        self._base_url, self._token = base_url.rstrip("/"), token
        self._open(self._base_url, proxy, ca_file)

    def _exchange(self, call: Call[T]) -> Exchange[T]:
        return Exchange(call, self._base_url, {self._header: self._token}, (self._token,))


class _Blocking(BlockingSender, _TokenClient):
    def _perform(self, call: Call[T]) -> T:
        return self._send(self._exchange(call), time.monotonic() + call.timeout)


class _Awaiting(AsyncSender, _TokenClient):
    async def _perform(self, call: Call[T]) -> T:
        return await self._send(self._exchange(call), time.monotonic() + call.timeout)


class ReportClient(_Blocking):
    """From a pod to ClawManager, with the pool's report token."""

    _header = REPORT_HEADER
    register = blocking(register)
    heartbeat = blocking(heartbeat)
    report_metrics = blocking(report_metrics)
    report_gateways = blocking(report_gateways)
    report_skills = blocking(report_skills)


class AsyncReportClient(_Awaiting):
    """`ReportClient` for asyncio."""

    _header = REPORT_HEADER
    register = awaiting(register)
    heartbeat = awaiting(heartbeat)
    report_metrics = awaiting(report_metrics)
    report_gateways = awaiting(report_gateways)
    report_skills = awaiting(report_skills)


class ControlClient(_Blocking):
    """From ClawManager to a pod, with the pool's control token."""

    _header = CONTROL_HEADER
    health = blocking(health)
    create_gateway = blocking(create_gateway)
    get_gateway = blocking(get_gateway)
    delete_gateway = blocking(delete_gateway)
    drain = blocking(drain)
    resync_skills = blocking(resync_skills)


class AsyncControlClient(_Awaiting):
    """`ControlClient` for asyncio."""

    _header = CONTROL_HEADER
    health = awaiting(health)
    create_gateway = awaiting(create_gateway)
    get_gateway = awaiting(get_gateway)
    delete_gateway = awaiting(delete_gateway)
    drain = awaiting(drain)
    resync_skills = awaiting(resync_skills)
