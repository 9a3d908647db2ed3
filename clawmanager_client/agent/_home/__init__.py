"""The persistent directory: its lock, the state directory, and noticing an import."""
