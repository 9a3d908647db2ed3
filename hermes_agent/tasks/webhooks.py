"""Posts each run of a webhook task to its address. Hermes only writes the output to a file."""

import logging
import os
import threading
import time
import unicodedata
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from clawmanager_client import ClawManagerError, UnavailableError
from clawmanager_client.toolkit import StateFile, post_webhook
from hermes_agent.tasks.group_bots import bot_messages
from hermes_agent.tasks.mapping import MappedTask

log = logging.getLogger("clawmanager")

_LONGEST_PAUSE, _GIVE_UP_SECONDS = 600, 86_400
_MOST_BYTES = 1 << 20
_BRACKETED_SILENCE = ("[SILENT]", "[静默]", "[沉默]")
_SILENCE = {"SILENT", "NO_REPLY", "NO REPLY", "静默", "沉默"}


class Webhooks:
    """Each output is posted at least once, in order, across restarts."""

    def __init__(self, home: Path, state_dir: Path, instance_id: int | None) -> None:
        self._outputs = home / "cron/output"
        owner = {"instance_id": instance_id} if instance_id else None
        self._file = StateFile(state_dir / "webhooks.json", owner)
        # By job: the outputs that are `done`, and the last `error`. Only one thread writes to it.
        self._jobs: dict[str, dict[str, Any]] = self._file.load(_parse) or {}
        self._pauses: dict[str, tuple[float, float]] = {}
        self._parts_sent = Counter[Path]()  # A bot takes 20 messages a minute, so a retry goes on.
        self._thread = threading.Thread()

    def follow(self, tasks: Mapping[str, MappedTask], *, after_import: bool) -> None:
        """Outputs from before a task had its webhook, or that came with an import, are not sent."""
        known = {} if after_import else self._jobs
        jobs = {
            task.job_id: known.get(task.job_id) or {"done": self._names(task), "error": ""}
            for task in tasks.values()
            # A task that we refuse keeps its job, whose runs wait until it is mended.
            if task.webhook or (task.status == "error" and task.job_id in known)
        }
        if jobs != self._jobs or (jobs and after_import):
            self._jobs = jobs
            self._file.save_eventually(self._jobs)

    def error(self, task: MappedTask) -> str:
        return str(self._jobs.get(task.job_id, {}).get("error", ""))

    def send_in_background(self, tasks: Mapping[str, MappedTask]) -> None:
        due = {key: task for key, task in tasks.items() if task.webhook and self._is_due(task)}
        if due and not self._thread.is_alive():
            self._thread = threading.Thread(
                target=self._send, args=[due], name="webhooks", daemon=True
            )
            self._thread.start()

    def _is_due(self, task: MappedTask) -> bool:
        is_rested = time.monotonic() >= self._pauses.get(task.job_id, (0, 0))[0]
        return is_rested and bool(self._unsent(task))

    def _names(self, task: MappedTask) -> list[str]:
        with suppress(OSError):
            return sorted(n for n in os.listdir(self._outputs / task.job_id) if n.endswith(".md"))
        return []

    def _unsent(self, task: MappedTask) -> list[str]:
        job = self._jobs.get(task.job_id)
        return sorted(set(self._names(task)).difference(job["done"])) if job else []

    def _send(self, tasks: Mapping[str, MappedTask]) -> None:
        for key, task in tasks.items():
            job = self._jobs.get(task.job_id, {})
            for name in self._unsent(task):
                is_over, job["error"] = self._post(key, task, self._outputs / task.job_id / name)
                if is_over:  # Hermes deletes old outputs, and then we can forget them too.
                    del self._parts_sent[self._outputs / task.job_id / name]
                    job["done"] = sorted({*job["done"], name}.intersection(self._names(task)))
                self._file.save_eventually(self._jobs)
                if not is_over:
                    break

    def _post(self, key: str, task: MappedTask, output: Path) -> tuple[bool, str]:
        """Returns whether we are done with it, and the error."""
        age = 0.0
        try:
            age = time.time() - output.stat().st_mtime
            with output.open("rb") as file:
                status, text = _result(file.read(_MOST_BYTES).decode(errors="replace"), task)
            if not (status == "ok" and _is_silent(text)):
                own = {"text": text, "task": key, "status": status}
                for_people = text if status == "ok" else f"{key}: {text}"
                bodies = bot_messages(task.webhook, for_people) or [own]
                for body in bodies[self._parts_sent[output] :]:
                    headers = {"Idempotency-Key": f"{task.job_id}-{output.stem}"}
                    post_webhook(task.webhook, body, headers)
                    self._parts_sent[output] += 1
        except (ClawManagerError, OSError) as error:
            if isinstance(error, UnavailableError) and age < _GIVE_UP_SECONDS:
                pause = min(self._pauses.get(task.job_id, (0, 1))[1] * 2, _LONGEST_PAUSE)
                self._pauses[task.job_id] = time.monotonic() + pause, pause
                return False, f"its webhook is being tried again: {error}"
            log.warning("the run %s of task %s was not delivered: %s", output.stem, key, error)
            return True, f"its webhook did not get the run {output.stem}: {error}"
        self._pauses.pop(task.job_id, None)
        return True, ""


def _result(report: str, task: MappedTask) -> tuple[str, str]:
    """The report repeats the prompt, and either that or the answer may hold a heading."""
    prompt = str((task.job or {}).get("prompt", "")).strip()
    rest = report.partition("\n## Prompt\n")[2] or report
    rest = rest.partition(prompt)[2] or rest if prompt else rest
    if report.partition("\n")[0].endswith("(FAILED)"):
        return "error", "The task failed. Its error is in the instance's cron/output folder."
    _, found, answer = rest.partition("\n## Response\n")
    if not found or answer.strip() == "(No response generated)":
        return "error", "The task gave no answer."
    first, _, evidence = answer.strip().partition("\n")
    if first.rstrip() == "[CRON_FAILURE]":  # Since 0.22, the model is told to say so.
        return "error", evidence.strip() or "The task says that it has failed."
    return "ok", answer.strip()


def _is_silent(answer: str) -> bool:
    """By the rule with which Hermes keeps an answer out of a chat."""
    lines = [" ".join(line.upper().split()) for line in answer.splitlines()] or [""]
    marks = "".join(c for c in lines[0] + lines[-1] if unicodedata.category(c).startswith("P"))
    ends = {line.strip(f"{marks} ") for line in (lines[0], lines[-1])}
    return lines[0].startswith(_BRACKETED_SILENCE) or not _SILENCE.isdisjoint(ends)


def _parse(data: Any) -> dict[str, dict[str, Any]]:
    return {name: {"done": list(j["done"]), "error": str(j["error"])} for name, j in data.items()}
