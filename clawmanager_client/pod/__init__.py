"""Lite, in which one pod hosts many gateways. Running a pod agent needs the `pod` extra."""

from clawmanager_client.pod._clients import (
    AsyncControlClient,
    AsyncReportClient,
    ControlClient,
    ReportClient,
)
from clawmanager_client.pod._launcher import Launcher, preparing_gateway, start_instance_agent

__all__ = [
    "AsyncControlClient",
    "AsyncReportClient",
    "ControlClient",
    "Launcher",
    "ReportClient",
    "preparing_gateway",
    "start_instance_agent",
]
