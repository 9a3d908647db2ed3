"""Stand-ins for services that Hermes, or the agent, posts to."""

import json
import queue
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import MappingProxyType
from urllib.parse import parse_qsl


class _Server(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *exc_info):
        self.shutdown()
        super().__exit__(*exc_info)

    def handle_error(self, *_):
        pass  # A client that was killed.


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        raw = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        body = json.loads(raw) if raw.startswith("{") else dict(parse_qsl(raw))
        status, reply = self.server.answer(self.path, body)
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    do_GET = do_POST


class Receiver(_Server):
    """Answers with these statuses and replies, and after them with 200 and `{}`."""

    def __init__(self, statuses=(), replies=()):
        self.statuses, self.replies, self.bodies = list(statuses), list(replies), []
        super().__init__()

    def answer(self, path, body):
        self.bodies.append(body)
        return self.statuses.pop(0) if self.statuses else 200, self.replies.pop(
            0
        ) if self.replies else {}


class BotApi(_Server):
    """As much of Telegram as Hermes needs. It knows one token."""

    TOKEN = "123456:" + "t" * 35
    # Without these, the adapter looks Telegram's addresses up on the internet. This one stays unused.
    ON_LOOPBACK = MappingProxyType(
        {"HERMES_TELEGRAM_DISABLE_FALLBACK_IPS": "1", "TELEGRAM_FALLBACK_IPS": "149.154.167.220"}
    )

    def __init__(self):
        self.sent, self._updates, self._count = [], queue.SimpleQueue(), 0
        super().__init__()

    def config(self):
        return f"platforms:\n  telegram:\n    extra:\n      base_url: {self.url}/bot\n"

    def say(self, user, text):
        self._count += 1
        sender = {"id": user, "is_bot": False, "first_name": "Someone"}
        message = {**self._message(user, text), "from": sender}
        self._updates.put({"update_id": self._count, "message": message})

    def sent_to(self, chat):
        return [text for to, text in self.sent if to == chat]

    def answer(self, path, body):
        token, method = path.rpartition("/bot")[2].split("/")
        result = True
        if token != self.TOKEN:
            return 401, {"ok": False, "error_code": 401, "description": "Unauthorized"}
        if method == "getMe":
            result = {"id": 123456, "is_bot": True, "first_name": "Bot", "username": "a_bot"}
        elif method == "getUpdates":
            try:
                result = [self._updates.get(timeout=0.5)]
            except queue.Empty:
                result = []
        elif method in ("sendMessage", "editMessageText"):
            self.sent.append((int(body["chat_id"]), body["text"]))
            result = self._message(int(body["chat_id"]), body["text"])
        return 200, {"ok": True, "result": result}

    def _message(self, chat, text):
        where = {"id": chat, "type": "private" if chat > 0 else "supergroup"}
        number = len(self.sent) + self._count
        return {"message_id": number, "date": int(time.time()), "chat": where, "text": text}
