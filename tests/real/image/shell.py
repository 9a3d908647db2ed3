"""Runs a command to its end."""

import subprocess


def run(*command):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    assert done.returncode == 0, f"{command}\n{done.stdout[-3000:]}\n{done.stderr[-3000:]}"
    return done.stdout.strip()


def flags(flag, values):
    return [part for name, value in values.items() for part in (flag, f"{name}={value}")]
