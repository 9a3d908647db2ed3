"""Gives up root."""

import os


def become_user(uid: int, gid: int) -> None:
    """Permanently, and with no other group. The uid is set last, as only root may set groups."""
    if os.geteuid() == 0:
        os.setgroups([])
    os.setgid(gid)
    os.setuid(uid)
