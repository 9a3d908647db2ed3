"""Importing this runs the agent once. Only a Lite pod's fork server does."""

from clawmanager_client.pod import warm_up
from hermes_agent import installation
from hermes_agent.runtime import Hermes

installation.version()
warm_up(Hermes)
