"""Every name here is a promise. Adding one is a decision; removing or changing one is a break."""

import importlib
import inspect

from tests.support import DATA
from tools.api_reference import PACKAGES


def parameters(function):
    found = inspect.signature(function).parameters.values()
    marks = {inspect.Parameter.KEYWORD_ONLY: "*:", inspect.Parameter.VAR_KEYWORD: "**"}
    names = [marks.get(p.kind, "") + p.name + "=" * (p.default is not p.empty) for p in found]
    return f"({', '.join(name for name in names if name != 'self' and not name.startswith('_'))})"


def surface():
    for package in PACKAGES:
        module = importlib.import_module(package)
        for name in module.__all__:
            value = getattr(module, name)
            yield f"{package}.{name}" + (parameters(value) if callable(value) else "")
            for member in dir(value) if inspect.isclass(value) else ():
                if (
                    not member.startswith("_")
                    and not hasattr(Exception, member)
                    and member not in dir(tuple)
                ):
                    inner = getattr(value, member)
                    yield f"{package}.{name}.{member}" + (
                        parameters(inner) if callable(inner) and not inspect.isclass(inner) else ""
                    )


def test_it_is_as_pinned():
    assert list(surface()) == (DATA / "public-surface.txt").read_text().splitlines()
