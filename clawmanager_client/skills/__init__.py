"""Skill folders on disk. Nothing here calls the control plane."""

from clawmanager_client.skills._model import SkillError, SkillLayout

__all__ = ["SkillError", "SkillLayout"]
