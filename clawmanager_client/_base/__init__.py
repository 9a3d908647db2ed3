"""Plumbing that knows nothing of ClawManager: deadlines, atomic files, safe text, variables."""
