"""Runs in the image, in Hermes's Python. It uses Hermes's own tools, and prints what came of it."""

import json
import os
import subprocess
import sys
import wave
from http.server import HTTPServer, SimpleHTTPRequestHandler
from importlib.util import find_spec
from pathlib import Path
from threading import Thread

os.environ["HERMES_ALLOW_PRIVATE_URLS"] = "true"

from gateway.platforms.whatsapp_common import resolve_whatsapp_bridge_dir
from hermes_cli.config import detect_install_method, is_unsupported_install_method
from hermes_cli.main import _find_bundled_tui

from tools import browser_tool, file_tools, skills_hub, tts_tool

MODULES = "mcp acp mautrix olm telegram discord slack_bolt lark_oapi dingtalk_stream defusedxml"
MODULES += " edge_tts googleapiclient youtube_transcript_api simple_term_menu"

started = []
sys.addaudithook(lambda event, details: event == "subprocess.Popen" and started.append(details[1]))
found = file_tools.search_tool("Rolls[.]", path=os.getcwd(), file_glob="mcp_server.js")

with wave.open("speech.wav", "wb") as sound:
    sound.setparams((1, 2, 8000, 0, "NONE", ""))
    sound.writeframes(bytes(16_000))
voice_message = Path(tts_tool._convert_to_opus("speech.wav")).read_bytes()

Path("index.html").write_text("<script>document.title = 'Made by' + ' a script'</script>")
server = HTTPServer(("127.0.0.1", 0), SimpleHTTPRequestHandler)
Thread(target=server.serve_forever, daemon=True).start()
assert browser_tool.check_browser_requirements()
page = json.loads(browser_tool.browser_navigate(f"http://127.0.0.1:{server.server_port}/"))

node = subprocess.check_output(["node", "--version"], text=True)
subprocess.run(["npx", "--version"], check=True)
subprocess.run(["node", "--check", _find_bundled_tui()], check=True)
answer = {
    "uid": os.getuid(),
    "node": node[1:].partition(".")[0],
    "ripgrep": "rg --line-number" in str(started),
    "found": "mcp_server.js" in found,
    "voice message": voice_message[:4].decode(),
    "page title": page.get("title", page),
    "optional skill": len(skills_hub.OptionalSkillSource().search("", limit=500)) > 100,
    "missing modules": [name for name in MODULES.split() if not find_spec(name)],
    "warns of pip": is_unsupported_install_method(detect_install_method()),
    "bridge": (resolve_whatsapp_bridge_dir() / "bridge.js").exists(),
}
print(json.dumps(answer))
