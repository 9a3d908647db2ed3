"""A whole command line for any runtime: `run`, `apply`, `status`, `doctor` and `skills`."""

from clawmanager_client.cli._context import Command, Context
from clawmanager_client.cli._main import main

__all__ = ["Command", "Context", "main"]
