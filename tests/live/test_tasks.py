"""A task as ClawManager's form makes it."""

import json
import time
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from tests.support.web import BotApi


def test_the_forms_default_task_reaches_the_chat_at_its_minute(platform, user, create_either):
    def task_health():
        return page.runtime()["health"]["scheduled_tasks"]["daily-brief"]

    if not platform.is_real:
        pytest.skip("it needs the real Hermes, and the server's LLM gateway")
    now = datetime.now(ZoneInfo("Asia/Shanghai"))
    due = (now + timedelta(seconds=130)).replace(second=0, microsecond=0)
    task = {
        "name": "daily-brief",
        "description": "",
        "enabled": True,
        "deleteAfterRun": False,
        "schedule": {
            "kind": "cron",
            "expr": f"{due.minute} {due.hour} * * *",
            "tz": "Asia/Shanghai",
        },
        "sessionTarget": "isolated",
        "wakeMode": "now",
        "payload": {"kind": "agentTurn", "message": "Summarise the day."},
        "delivery": {"mode": "announce", "channel": "last", "bestEffort": True},
    }
    with BotApi() as bot:
        resources = [
            user.add_channel(
                "telegram", {"botToken": bot.TOKEN, "dmPolicy": "open", "allowFrom": ["*"]}
            ),
            user.add_resource("scheduled_task", "daily-brief", "task/openclaw-cron@v1", task),
        ]
        stand_in = {"platforms": {"telegram": {"extra": {"base_url": f"{bot.url}/bot"}}}}
        env = {"HERMES_GATEWAY_CONFIG": json.dumps(stand_in), **BotApi.ON_LOOPBACK}
        env["TELEGRAM_PROXY"] = bot.url  # The server's own proxy lets nothing through to loopback.
        page, _ = create_either(resources=resources, environment_overrides=env)
        page.wait(lambda: "no chat gets its output" in task_health()["reason"], "the warning")
        assert datetime.fromisoformat(task_health()["next_run_at"]) == due
        bot.say(42, "hello")
        page.wait(lambda: task_health()["status"] == "applied", "its reader")
        bot.say(666, "hello")
        page.wait(lambda: "pong" in bot.sent_to(666), "an answer to the stranger")

        page.wait(lambda: any("Cronjob" in text for text in bot.sent_to(42)), "the task", 240)
        print(f"It arrived {time.time() - due.timestamp():.0f} s after its time")
        assert 0 <= time.time() - due.timestamp() < 120  # Hermes looks once a minute.
        assert "Cronjob" not in str(bot.sent_to(666))
        tomorrow = due + timedelta(days=1)
        page.wait(
            lambda: datetime.fromisoformat(task_health()["next_run_at"]) == tomorrow, "the next run"
        )
