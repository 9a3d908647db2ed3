"""Hermes, as the agent engine sees it."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

from clawmanager_client.agent import Applied, Bootstrap, Deadline, Runtime, SkillLayout, Status
from clawmanager_client.toolkit import PodGateway, Variables, mask_secrets
from hermes_agent.config.apply import AppliedConfig, ConfigWriter, map_resources
from hermes_agent.config.newer_home import REMEDY, why_too_new
from hermes_agent.config.user_secrets import UserSecrets
from hermes_agent.health.report import Health
from hermes_agent.process import installation
from hermes_agent.process.gateway import HermesGateway
from hermes_agent.process.messaging import Messaging
from hermes_agent.settings import HermesSettings
from hermes_agent.skills.layout import layout
from hermes_agent.tasks.readers import Readers
from hermes_agent.tasks.timer import Timer
from hermes_agent.tasks.webhooks import Webhooks


class Hermes(Runtime):
    name = "hermes"
    applies = ("llm", "channels", "agents", "scheduled_tasks")
    joins_teams = True

    def __init__(self, env: Variables) -> None:
        self._settings = HermesSettings(env)
        self.home = self._settings.home
        self._pod_gateway = PodGateway.from_env(env)
        self._outcome: AppliedConfig | None = None
        self.too_new: str | None = None
        """Why the last `apply` left the home alone, if it did."""
        self._webhooks: Webhooks | None = None
        self._readers: Readers | None = None
        self._version: tuple[int | None, str | None] | None = None

    @cached_property
    def _gateway(self) -> HermesGateway | PodGateway:
        return self._pod_gateway or HermesGateway(self.home, self.state_dir, self._settings.service)

    @cached_property
    def _health(self) -> Health:
        return Health(self.home, self._settings.desktop_port, self._secrets, self._timer)

    @cached_property
    def _messaging(self) -> Messaging:
        assert self._pod_gateway is not None
        return Messaging(self.home, self.state_dir, self._pod_gateway)

    @cached_property
    def _timer(self) -> Timer:
        return Timer(self.home)

    @cached_property
    def _secrets(self) -> UserSecrets:
        return UserSecrets(self.home)

    @property
    def has_llm_key(self) -> bool:
        """Whether the last `apply` left the provider and its key in place."""
        return self._outcome is not None and self._outcome.llm_in_place

    def status(self) -> Status:
        status = self._gateway.status()
        if self._version is None or self._version[0] != status.pid:  # An upgrade needs a restart.
            version = installation.version()
            self._version = status.pid, version and f"hermes-{version}"
        if status.detail:  # It may be Hermes's own text.
            self._secrets.refresh()
            status = replace(status, detail=mask_secrets(status.detail)[:300])
        return replace(status, version=self._version[1])

    def skill_layout(self) -> SkillLayout:
        return layout(self.home, self._settings.skill_dirs)

    def host_info(self) -> Mapping[str, Any]:
        port = self._settings.desktop_port
        return {"desktop_base": "webtop", "port": port} if port else {}

    def maintain(self) -> None:
        outcome, readers = self._outcome, self._readers
        if outcome and readers:
            self._timer.update(lambda: readers.choose(outcome.channels))
        if outcome and self._webhooks:
            self._webhooks.send_in_background(outcome.tasks)
        if outcome and self._pod_gateway:
            self._messaging.ask_pod()
        if not self.too_new:  # The check loads the home's plugins.
            self._health.check_policy(outcome.channels if outcome else {})

    def health(self) -> Mapping[str, Any]:
        live, pid = self._live_platforms(), self._version[0] if self._version else None
        messaging = None
        if self._pod_gateway and self._outcome:
            messaging, pid = self._messaging.describe(), self._messaging.gateway.status().pid
        health = self._health.describe(self._outcome, live, self._webhooks, gateway_pid=pid)
        if self.too_new:
            problem = {"code": "home_too_new", "reason": self.too_new, "remedy": REMEDY}
            health["home"] = {"status": "error", **problem}
        if self._pod_gateway:
            health["dashboard"] = "asleep" if self._pod_gateway.is_asleep else "awake"
        if messaging:
            health["messaging"] = {**messaging, "reason": self._health.quote(messaging["reason"])}
        elif self._pod_gateway:
            health["messaging"] = ""
        return health

    def status_lines(self, health: Mapping[str, Any]) -> Mapping[str, str]:
        names = ("total_tokens", "input_tokens", "output_tokens", "requests")
        line = "{:,} ({:,} in, {:,} out), requests: {:,}"
        return {
            f"Tokens {model}": line.format(*(counts.get(name, 0) for name in names))
            for model, counts in health.get("usage", {}).get("models", {}).items()
        }

    def llm_provider(self) -> str | None:
        return self._health.llm_provider()

    def examine(self, bootstrap: Bootstrap) -> Mapping[str, Any]:
        """For `doctor`: the health that the agent would report, with nothing left to wait for."""
        self._secrets.refresh()
        self.status()
        outcome = map_resources(bootstrap)
        webhooks = Webhooks(self.home, self.state_dir, bootstrap.instance_id)
        return self._health.describe(outcome, self._live_platforms(), webhooks, wait=True)

    def summary(self) -> Mapping[str, Any]:
        if self._outcome is None:
            return {}
        channels = [channel.status for channel in self._outcome.channels.values()]
        agents = list(self._outcome.agents.values())
        return {
            "channel_count": channels.count("configured"),
            "agent_count": agents.count("applied"),
        }

    def preview_apply(self, bootstrap: Bootstrap) -> Applied:
        if why := why_too_new(self.home):
            return Applied(problems=[why])
        outcome = self._write_config(bootstrap, dry_run=True)
        return Applied(outcome.changes, outcome.restart_needed, outcome.problems, outcome.warnings)

    def apply(self, bootstrap: Bootstrap, deadline: Deadline) -> Applied:
        self.too_new = why_too_new(self.home)
        if self.too_new:
            self._outcome = None
            if isinstance(self._gateway, HermesGateway) and self._gateway.status().pid:
                self._gateway.stop(deadline)  # The newer home came with an import.
            return Applied(problems=[self.too_new])
        outcome = self._write_config(bootstrap, dry_run=False)
        self._readers = Readers(self.home, self.state_dir, bootstrap.instance_id)
        if not bootstrap.is_unreadable("scheduled_tasks"):
            if self._webhooks is None:
                self._webhooks = Webhooks(self.home, self.state_dir, bootstrap.instance_id)
            self._webhooks.follow(outcome.tasks, after_import=bootstrap.after_import)
        self._outcome = outcome
        # After an import the running gateway has the old home's channels, whatever we changed.
        restart = outcome.restart_needed or bootstrap.after_import
        if restart and self._pod_gateway:  # The dashboard runs on.
            self._messaging.reload()
            restart = False
        return Applied(outcome.changes, restart, outcome.problems, outcome.warnings)

    def start(self, deadline: Deadline) -> None:
        self._gateway.start(deadline)

    def stop(self, deadline: Deadline) -> None:
        self._gateway.stop(deadline)

    def restart(self, deadline: Deadline) -> None:
        self._gateway.restart(deadline)

    def _live_platforms(self) -> dict[str, Any] | None:
        if isinstance(self._gateway, HermesGateway):
            return self._gateway.platforms()
        self._messaging.gateway.status()  # This finds its process.
        return self._messaging.gateway.platforms()

    def _write_config(self, bootstrap: Bootstrap, *, dry_run: bool) -> AppliedConfig:
        outcome = ConfigWriter(self, self._settings, bootstrap, dry_run=dry_run).run()
        if bootstrap.llm and (why := installation.why_too_old()):
            outcome.problems.append(why)
        return outcome
