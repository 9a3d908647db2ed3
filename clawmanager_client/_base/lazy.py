"""Lets a package name its exports without importing them, so that `--help` starts at once."""

import importlib
import re
import sys
from collections.abc import Callable
from pathlib import Path


def lazy_exports(package: str, file: str) -> tuple[list[str], Callable[[str], object]]:
    """A package's `__all__` and `__getattr__`, from the imports that its `file` has for mypy."""
    imports = re.findall(r"^    from (\S+) import (\w+) as \2$", Path(file).read_text(), re.M)
    homes = {name: module for module, name in imports}

    def load(name: str) -> object:
        if Path(file).parent.joinpath(name, "__init__.py").exists():
            return importlib.import_module(f"{package}.{name}")
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        setattr(sys.modules[package], name, getattr(importlib.import_module(homes[name]), name))
        return getattr(sys.modules[package], name)

    return sorted(homes), load
