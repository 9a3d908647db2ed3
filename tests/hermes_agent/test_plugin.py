import json
import shutil
import subprocess
import sys

from clawmanager_client.toolkit import YamlFile
from hermes_agent.health.plugins import describe_plugins
from tests.support import ROOT, write_tree

DRIVER = """
import types, plugin
hooks = {}
def register_hook(name, hook):
    earlier = hooks.get(name, lambda *_, **__: None)
    hooks[name] = lambda *given, **named: (earlier(*given, **named), hook(*given, **named))
plugin.register(types.SimpleNamespace(register_hook=register_hook))
for number in range(200):
    hooks["post_api_request"](model=f"m{number}", usage={"total_tokens": 2}, request="private")
    hooks["post_tool_call"](function_name="terminal", args="private", result="private")
hooks["post_api_request"](usage="nonsense")
hooks["api_request_error"](error="private")
hooks["on_session_start"]("positional")
"""


def test_counts_from_many_processes_add_up_stay_bounded_and_hold_no_content(tmp_path):
    shutil.copytree(ROOT / "hermes_agent/plugin", tmp_path / "plugin")
    runs = [subprocess.Popen([sys.executable, "-S", "-c", DRIVER], cwd=tmp_path) for _ in range(3)]
    assert [run.wait() for run in runs] == [0] * 3
    text = (tmp_path / "plugin/usage.json").read_text()
    totals = json.loads(text)["data"]
    assert (totals["tools"], totals["api_errors"], totals["sessions"]) == ({"terminal": 600}, 3, 3)
    assert sum(model.get("total_tokens", 0) for model in totals["models"].values()) == 1200
    assert len(totals["models"]) <= 65
    assert "private" not in text


def test_plugins_that_cannot_load_are_named(tmp_path):
    whole = {"plugin.yaml": "version: 1", "__init__.py": ""}
    for name in ("good", "idle", "category/inner"):
        write_tree(tmp_path / "plugins" / name, whole)
    write_tree(
        tmp_path / "plugins", {"flat.py": "", "bare/__init__.py": "", "brain/__init__.py": ""}
    )
    write_tree(
        tmp_path,
        {"config.yaml": "plugins: {enabled: [good, category/inner]}\nmemory: {provider: brain}"},
    )
    described = describe_plugins(tmp_path, YamlFile(tmp_path / "config.yaml"))
    assert described["memory_provider"] == "brain"
    assert {name: plugin.get("reason", "")[:17] for name, plugin in described["user"].items()} == {
        **dict.fromkeys(("good", "category/inner", "brain"), ""),
        "idle": "it is not enabled",
        "flat.py": "a flat .py file i",
        "bare": "it has no plugin.",
    }
