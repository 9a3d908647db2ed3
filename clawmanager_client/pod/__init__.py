"""Runtime Pod Agent V2, in which one pod hosts many gateways. `PodAgent` needs the `pod` extra."""

from clawmanager_client.pod._agent import PodAgent
from clawmanager_client.pod._clients import (
    AsyncControlClient,
    AsyncReportClient,
    ControlClient,
    ReportClient,
)
from clawmanager_client.pod._launcher import Launcher, preparing_gateway, start_instance_agent
from clawmanager_client.pod._warm_up import warm_up

__all__ = [
    "AsyncControlClient",
    "AsyncReportClient",
    "ControlClient",
    "Launcher",
    "PodAgent",
    "ReportClient",
    "preparing_gateway",
    "start_instance_agent",
    "warm_up",
]
