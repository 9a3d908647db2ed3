"""Hermes's rules for skill folders, `SKILL.md` and `SOUL.md`."""
