"""Heartbeats, state reports, metrics, and the runtime's status."""
