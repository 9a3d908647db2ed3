"""`clawmanager-fleet`, which finds the sick instances through ClawManager's own API."""

from clawmanager_client.fleet._cli import main

__all__ = ["main"]
