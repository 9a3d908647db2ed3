"""Command prefixes under which file modes and limits bind root too."""

import os
import sys

WITHOUT_PRIVILEGES = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] * (
    os.geteuid() == 0
)


def with_limit(name, value):
    return ["prlimit", f"--{name}={value}"]


_OF_A_CONTAINER = (
    "chown dac_override fsetid fowner mknod net_raw setgid setuid setfcap setpcap "
    "net_bind_service sys_chroot kill audit_write"
)
WITH_DEFAULT_CAPABILITIES = [
    "setpriv",
    f"--bounding-set=-all,+{_OF_A_CONTAINER.replace(' ', ',+')}",
]

# Runs a command under a seccomp filter that answers Landlock's first call with ENOSYS.
_NO_LANDLOCK = """
import ctypes, os, struct, sys
rules = [(0x20, 0, 0, 0), (0x15, 0, 1, 444), (6, 0, 0, 0x50026), (6, 0, 0, 0x7FFF0000)]
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *rule) for rule in rules))
libc = ctypes.CDLL(None)
assert libc.prctl(38, 1, 0, 0, 0) == libc.prctl(22, 2, struct.pack("HP", 4, ctypes.addressof(code))) == 0
os.execvp(sys.argv[1], sys.argv[1:])
"""
WITHOUT_LANDLOCK = [sys.executable, "-c", _NO_LANDLOCK]
