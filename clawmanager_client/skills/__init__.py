"""Skill folders on disk. Nothing here calls the control plane, and nothing here is public."""
