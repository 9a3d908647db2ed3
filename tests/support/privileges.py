"""Command prefixes under which file modes and limits bind root too."""

import os

WITHOUT_PRIVILEGES = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] * (
    os.geteuid() == 0
)


def with_limit(name, value):
    return ["prlimit", f"--{name}={value}"]
