"""Gives up root."""

import os


def become_user(uid: int, gid: int) -> None:
    """For good, and with no other group. The uid goes last, since only root may set the rest."""
    if os.geteuid() == 0:
        os.setgroups([])
    os.setgid(gid)
    os.setuid(uid)
