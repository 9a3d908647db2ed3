"""Whole transactions on skill folders: install, remove, set aside and restore."""
