"""The measurements. Each adds its figures to a table, by row and by agent."""

import json
import os
import shutil
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from benchmarks.subject import ReadSpy, Subject, write_skills
from mock_server.launch import clean_environment

_SETTLE_SECONDS = 20
_BURST = 20
_ROUND = 100
_HASH = "import sys, time, clawmanager_client as c; t = time.time(); c.content_md5(sys.argv[1]); "


@dataclass
class Bench:
    agents: Mapping[str, Sequence[str]]
    python: Path
    folder: Path
    repeats: int
    figures: dict[str, dict[str, list[float]]] = field(
        default_factory=lambda: defaultdict(lambda: defaultdict(list))
    )

    def idle(self, sizes: Sequence[int], seconds: float) -> None:
        """Every agent, size and repeat shares one window, so all meet the same conditions."""
        with ExitStack() as stack:
            subjects: list[tuple[str, int, Subject]] = []
            for size in sizes:
                for name in self.agents:
                    # The repeats share their skills. Each home holds as much, since it is measured.
                    homes = [self._new_folder() for _ in range(self.repeats)]
                    write_skills(skills := homes[0] / "home/skills", size)
                    for home in homes:
                        if home is not homes[0]:
                            shutil.copytree(skills, home / "home/copy", copy_function=os.link)
                    for home in homes:
                        subjects.append((name, size, self._started(stack, name, skills, home)))
            time.sleep(_SETTLE_SECONDS)
            spies = {
                subject.skills: ReadSpy(subject.skills)
                for _, _, subject in subjects[:: self.repeats]
            }
            before = [
                (s.cpu_seconds(), s.connections(), s.children_started(), s.rss_mb())
                for _, _, s in subjects
            ]
            time.sleep(seconds)
            for (name, size, subject), (cpu, ports, runs, rss) in zip(
                subjects, before, strict=True
            ):
                self._note(
                    f"Idle CPU, {size} skills, s/min",
                    name,
                    (subject.cpu_seconds() - cpu) * 60 / seconds,
                )
                # The higher of the two, since a kernel may take idle pages away meanwhile.
                self._note(f"Idle RSS, {size} skills, MB", name, max(rss, subject.rss_mb()))
                self._note("New connections when idle", name, len(subject.connections() - ports))
                self._note("Child processes when idle", name, subject.children_started() - runs)
            for name, size, subject in subjects[:: self.repeats]:
                reads = spies[subject.skills].finish() / self.repeats
                self._note(f"Skill file reads when idle, {size} skills", name, reads)

    def restart(self) -> None:
        for name in self.agents:
            with ExitStack() as stack:
                write_skills(skills := self._new_folder(), 80)
                subject = self._started(stack, name, skills)
                subject.agent.stop()
                spy, mark = ReadSpy(skills), subject.mark()
                subject.start()
                subject.wait_for("reportInventory", mark)
                self._note("Skill file reads on a restart, 80 skills", name, spy.finish())

    def start(self) -> None:
        for _ in range(3 * self.repeats):
            for name, command in self.agents.items():
                with ExitStack() as stack:
                    subject = Subject(stack, command, self._new_folder(), self._new_folder())
                    self._note("Start to register, s", name, subject.start())
            code = "import httpx, psutil; from pydantic import BaseModel"
            self._note("Start to register, s", "floor", _timed([self.python, "-c", code]))

    def reactions(self) -> None:
        """The agents run side by side, since a slow one takes minutes."""
        with ThreadPoolExecutor() as pool:
            list(pool.map(self._react, self.agents))

    def hashing(self) -> None:
        files = self._large_skill(self._new_folder())
        for _ in range(3 * self.repeats):
            code = _HASH + "print(time.time() - t)"
            took = subprocess.check_output([self.python, "-c", code, files[0].parent])
            self._note("First hash of 100 MB, s", "ours", float(took))
            self._note("First hash of 100 MB, s", "floor", _timed(["md5sum", *files]))

    def sync(self, sizes: Sequence[int]) -> None:
        """The whole command, from a hub of small skills that the trust scan has to read."""
        for size in sizes:
            hub = self._new_folder()
            for number in range(size):
                (folder := hub / f"skill-{number}").mkdir()
                front_matter = f"---\nname: skill-{number}\ndescription: To be measured\n---\n"
                (folder / "SKILL.md").write_text(front_matter + "Be brief, and say why.\n" * 10)
            for _ in range(self.repeats):
                home = self._new_folder()
                env = {**clean_environment(), "CLAWMANAGER_SKILLS_HUBS": str(hub)}
                env["CLAWMANAGER_AGENT_PERSISTENT_DIR"] = str(home)
                seconds = _timed([*self.agents["ours"], "skills", "sync"], env)
                self._note(f"First sync of {size} skills, s", "ours", seconds)
                shutil.rmtree(home)

    def apply(self) -> None:
        """The whole command, from the start of Python, in a new home each time."""
        prompt = {"config": {"prompt": "Be brief, and say why. " * 40}}
        agents = [{"id": n, "key": f"agent-{n}", "content": prompt} for n in range(100)]
        llm = {
            "CLAWMANAGER_LLM_BASE_URL": "http://127.0.0.1:9",
            "CLAWMANAGER_LLM_API_KEY": "example",
            "CLAWMANAGER_LLM_MODEL": json.dumps([f"Model {n}" for n in range(50)]),
        }
        cases = {
            "100 agents": {"CLAWMANAGER_HERMES_AGENTS_JSON": json.dumps({"items": agents})},
            "50 models": llm,
        }
        config = "".join(
            f"section{n}:  # A remark\n  key: value\n  list: [1, 2]\n" for n in range(300)
        )
        for case, variables in list(cases.items()) * 3 * self.repeats:
            (home := self._new_folder()).joinpath("config.yaml").write_text(config)
            env = {**clean_environment(), **variables, "HERMES_HOME": str(home)}
            before = sum(os.times()[2:4])
            subprocess.run(
                [*self.agents["ours"], "apply"], env=env, check=True, capture_output=True
            )
            self._note(f"CPU of `apply`, {case}, s", "ours", sum(os.times()[2:4]) - before)

    def transfer(self) -> None:
        for name in list(self.agents) * 3 * self.repeats:
            with ExitStack() as stack:
                self._large_skill(skills := self._new_folder())
                subject = self._started(stack, name, skills, collect=True)
                self._succeed(subject, 1)
                self._note("Peak RSS, uploading 100 MB, MB", name, subject.peak_rss_mb())
            shutil.rmtree(skills)
        with ExitStack() as stack:
            subject = self._started(stack, "ours", self._new_folder(), collect=True)
            self._succeed(subject, subject.mock.enqueue("health_check"))
            idle = subject.rss_mb()
            self._large_skill(subject.skills)
            self._succeed(subject, 2)
            self._succeed(
                subject, subject.mock.enqueue("uninstall_skill", {"target_name": "large"})
            )
            payload = {"skill_version": "ver_1", "target_name": "large"}
            self._succeed(subject, subject.mock.enqueue("install_skill", payload))
            self._note("RSS growth, 100 MB up and down, MB", "ours", subject.peak_rss_mb() - idle)

    def endurance(self, count: int) -> None:
        """In rounds, since a backlog is held in memory and this looks for leaks."""
        with ExitStack() as stack:
            write_skills(skills := self._new_folder(), 80)
            subject = self._started(stack, "ours", skills, poll_interval=1)
            install = subject.mock.add_skill({"extra/SKILL.md": "# Extra"})
            mixed = [("install_skill", install), ("uninstall_skill", {"target_name": "extra"})]
            mixed += [("sync_skill_inventory", {}), ("reload_config", {})]
            mixed += [("health_check", {}), ("collect_system_info", {})] * (_ROUND // 2 - 2)
            time.sleep(_SETTLE_SECONDS)
            idle = subject.rss_mb()
            for done in range(_ROUND, count + 1, _ROUND):
                for command_id in [subject.mock.enqueue(*command) for command in mixed]:
                    self._succeed(subject, command_id)
                if done in (_ROUND, count):
                    growth = subject.rss_mb() - idle
                    self._note(f"RSS growth after {done} commands, MB", "ours", growth)

    def disk(self, files: int = 200_000) -> None:
        folder = self._new_folder()
        for number in range(files):
            if number % 100 == 0:
                (parent := folder / f"home/data/{number}").mkdir(parents=True)
            (parent / str(number)).write_bytes(b"x")
        row = f"`disk_used_bytes` with {files} files, MB"
        for name in self.agents:
            with ExitStack() as stack:
                subject = self._started(stack, name, self._new_folder(), folder)
                self._note(row, name, subject.reported_disk_use() / 1e6)
        du = subprocess.check_output(["du", "--summarize", "--block-size=1", folder / "home"])
        self._note(row, "floor", int(du.split()[0]) / 1e6)

    def _react(self, name: str) -> None:
        with ExitStack() as stack:
            write_skills(skills := self._new_folder(), 80)
            subject = self._started(stack, name, skills)
            time.sleep(_SETTLE_SECONDS)  # An agent may scan once more soon after its start.
            # Agents other than ours get one try.
            for attempt in range(3 * self.repeats if name == "ours" else 1):
                time.sleep(2)
                mark, began = subject.mark(), time.time()
                (skills / "skill-0/new.txt").write_text(str(attempt))
                report = subject.wait_for("reportInventory", mark)
                self._note("Skill edit to inventory, s", name, report["at"] - began)
                before = subject.mark()
                ids = [subject.mock.enqueue("health_check") for _ in range(_BURST)]
                for command_id in ids:
                    self._succeed(subject, command_id)
                about = [
                    r["at"] for r in subject.mock.requests(after=before) if r["command_id"] in ids
                ]
                self._note(f"{_BURST} queued commands, s", name, about[-1] - about[0])

    def _started(
        self,
        stack: ExitStack,
        name: str,
        skills: Path,
        folder: Path | None = None,
        **options: Any,
    ) -> Subject:
        subject = Subject(stack, self.agents[name], folder or self._new_folder(), skills, **options)
        subject.start()
        subject.wait_for("reportInventory", 0)
        return subject

    def _succeed(self, subject: Subject, command_id: int) -> None:
        command = subject.mock.wait_for_result(command_id, 900)
        if command["status"] != "succeeded":
            raise RuntimeError(f"{command['command_type']} failed: {command.get('error_message')}")

    def _large_skill(self, root: Path) -> list[Path]:
        staged = self._new_folder()
        (staged / "SKILL.md").write_text("---\nname: large\ndescription: Large\n---\n")
        for number in range(100):
            (staged / f"{number}.bin").write_bytes(os.urandom(1_000_000))
        return sorted(staged.rename(root / "large").iterdir())

    def _new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.folder))

    def _note(self, row: str, name: str, value: float) -> None:
        self.figures[row][name].append(value)


def _timed(command: Sequence[str | Path], env: Mapping[str, str] | None = None) -> float:
    began = time.time()
    subprocess.run(command, env=env, check=True, stdout=subprocess.DEVNULL)
    return time.time() - began
