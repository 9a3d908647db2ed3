"""Scheduled tasks: when they run, and where their output goes."""
