"""The `check` command: chooses the cases, runs each in a world of its own, and gives a verdict."""

import json
import sys
import tempfile
import threading
import time
from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, redirect_stdout
from dataclasses import asdict
from fnmatch import fnmatchcase
from pathlib import Path

import psutil

from clawmanager_client._base.terminal import paint, print_table
from clawmanager_client._base.text import decode_text, scrub
from mock_server.dialects import Dialect
from mock_server.grader import command_cases, library_cases, reporting_cases, skill_cases
from mock_server.grader.results import Result, as_junit, tally
from mock_server.grader.trial import Case, Failed, NotApplicable, Subject, Trial
from mock_server.http.traffic import describe, is_routine
from mock_server.launch import require_program
from mock_server.server import MockServer

CASES = [*reporting_cases.cases, *skill_cases.cases, *library_cases.cases, *command_cases.cases]


def check(arguments: Namespace) -> int:
    chosen = _matching(arguments.only or ["*"]).keys() - _matching(arguments.skip).keys()
    cases = [
        case for case in CASES if case.name in chosen and arguments.level in (None, case.level)
    ]
    if arguments.list:
        print_table([case.name, case.level, case.rule] for case in cases)
        return 0
    if not cases:
        raise ValueError("no case is left to run")
    known = _known_failures(arguments.known_failures)
    subject = _subject(arguments)
    for name in {arguments.json, arguments.junit} - {None, "-"}:
        Path(name).touch()  # Better to fail now than after the run.
    with redirect_stdout(sys.stderr if arguments.json == "-" else sys.stdout):
        results = _run_all(cases, subject, arguments.dialect, arguments.jobs, known)
        for result in results:
            if (result.outcome == "failed") != result.known and result.outcome != "skipped":
                print(f"\n{paint('failed')}  {result.name} ({result.level})")
                print(*(f"    {line}" for line in result.explain()), sep="\n")
        print("", *tally(results), sep="\n")
    spoiled = any(result.spoils_run(arguments.strict) for result in results)
    if arguments.json:
        text = json.dumps(scrub({"ok": not spoiled, "cases": list(map(asdict, results))}), indent=2)
        print(text) if arguments.json == "-" else Path(arguments.json).write_text(text + "\n")
    if arguments.junit:
        Path(arguments.junit).write_bytes(as_junit(results, arguments.strict))
    return 1 if spoiled else 0


def _subject(arguments: Namespace) -> Subject:
    if not arguments.agent:
        raise ValueError("give the agent's command after --")
    require_program(arguments.agent[0])
    if Path(arguments.skills_dir).is_absolute() or ".." in Path(arguments.skills_dir).parts:
        raise ValueError("--skills-dir must lie below the persistent directory")
    if not all("=" in pair[1:] for pair in arguments.env):
        raise ValueError("--env must look like NAME=VALUE")
    env = dict(pair.split("=", 1) for pair in arguments.env)
    return Subject(
        arguments.agent, arguments.skills_dir, env, arguments.patience, threading.Event()
    )


def _matching(patterns: list[str]) -> dict[str, None]:
    names: list[str] = []
    for pattern in patterns:
        found = [
            c.name
            for c in CASES
            if fnmatchcase(c.name, pattern) or c.name.startswith(f"{pattern}/")
        ]
        if not found:
            raise ValueError(f"no case matches {pattern!r}; see --list")
        names += found
    return dict.fromkeys(names)


def _known_failures(file: str | None) -> set[str]:
    lines = decode_text(Path(file).read_bytes(), "replace").splitlines() if file else []
    return set(_matching([name for line in lines if (name := line.partition("#")[0].strip())]))


def _run_all(
    cases: list[Case], subject: Subject, dialect: Dialect, jobs: int, known: set[str]
) -> list[Result]:
    with ThreadPoolExecutor(jobs) as pool:
        try:
            futures = [pool.submit(_run, case, subject, dialect) for case in cases]
            for done, future in enumerate(as_completed(futures), 1):
                result = future.result()
                result.known = result.name in known
                notes = [result.level, "known failure"] if result.known else [result.level]
                notes += [result.seen] if result.outcome == "skipped" else []
                progress = f"[{done:>2}/{len(cases)}]"
                print(
                    progress,
                    paint(result.outcome, 7),
                    result.name,
                    paint(f"({', '.join(notes)})"),
                    flush=True,
                )
        finally:  # On Ctrl-C, each running case cleans up after itself.
            subject.cancel.set()
            pool.shutdown(cancel_futures=True)
    return [future.result() for future in futures]


def _run(case: Case, subject: Subject, dialect: Dialect) -> Result:
    result, began = Result(case.name, case.level, case.rule), time.monotonic()
    with ExitStack() as stack:
        scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="clawmanager-check-"))
        mock = stack.enter_context(
            MockServer(dialect=dialect, heartbeat_interval=1, poll_interval=1)
        )
        trial = Trial(subject, mock, Path(scratch), stack)
        try:
            try:
                case.run(trial)
            except (LookupError, TypeError, AttributeError, ValueError, psutil.Error) as error:
                raise Failed("reports in the contract's shape", repr(error)) from None
        except NotApplicable as reason:
            result.outcome, result.seen = "skipped", str(reason)
        except Failed as failure:
            result.outcome, result.expected, result.seen = "failed", failure.expected, failure.seen
            result.requests = _around_the_failure(mock)
            result.output = trial.agent.output().splitlines()[-5:] if trial.agent else []
    result.seconds = round(time.monotonic() - began, 2)
    return result


def _around_the_failure(mock: MockServer) -> list[str]:
    """The last requests that were not routine, and the very last ones."""
    requests = mock.requests()
    notable = [request for request in requests if not is_routine(request)][-8:]
    shown = {request["number"]: request for request in (*notable, *requests[-3:])}
    return [f"+{r['at'] - requests[0]['at']:.1f}s {describe(r)}" for _, r in sorted(shown.items())]
