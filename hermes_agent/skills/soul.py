"""`SOUL.md`, which holds Hermes's persona. A tenant's bucket may supply it."""

import ast
import subprocess
from contextlib import suppress
from pathlib import Path

from hermes_agent.process import installation

_SCAN = (
    "import sys; from tools.threat_patterns import scan_for_threats as scan; "
    "print(*scan(sys.stdin.buffer.read().decode(), scope='context'), sep=', ')"
)


class Soul:
    def __init__(self, home: Path) -> None:
        self.path = home / "SOUL.md"

    def stock_text(self) -> str:
        """What Hermes writes into a new home."""
        folder = installation.code_folder()
        with suppress(OSError, SyntaxError, ValueError):
            source = (folder / "hermes_cli/default_soul.py").read_bytes() if folder else b""
            for statement in ast.parse(source).body:
                match statement:
                    case ast.Assign(targets=[ast.Name(id="DEFAULT_SOUL_MD")], value=value):
                        return str(ast.literal_eval(value))
        return ""

    def find_problem(self, text: str) -> str:
        """Hermes drops the whole file if its own scan finds anything, so that scan is asked."""
        if (python := installation.python()) is None:
            return ""
        with suppress(OSError, subprocess.SubprocessError):
            found = subprocess.check_output(
                [python, "-c", _SCAN],
                input=text.strip().encode(),
                stderr=subprocess.DEVNULL,
                cwd=installation.code_folder(),
                timeout=60,
            )
            if rules := found.decode().strip():
                return f"would not be loaded, since Hermes takes it for prompt injection ({rules})"
        return ""
