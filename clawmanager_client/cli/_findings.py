"""How `status` and `doctor` show problems and findings."""

import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any

from clawmanager_client._base.terminal import paint, print_json
from clawmanager_client.toolkit._finding import Finding

# Health never has these, but its problems may quote them.
_OF_CONNECTION = ("variables", "server", "agent")


def as_finding(problem: Mapping[str, Any]) -> Finding:
    check, _, name = problem["subject"].partition(" ")
    detail = f"{name}: {problem['cause']}" if name else problem["cause"]
    return Finding(check, problem["severity"], detail, problem["remedy"], problem["code"])


def each_once(problems: Sequence[Mapping[str, Any]], found: Iterable[Finding]) -> Iterator[Finding]:
    """The running agent's problems, and then those findings that add to them."""
    yield from map(as_finding, problems)
    causes = [problem["cause"].removesuffix("…") for problem in problems]
    subjects = {problem["subject"] for problem in problems if " " in problem["subject"]}
    for finding in found:
        is_known = any(cause in finding.detail or finding.detail in cause for cause in causes)
        is_known |= finding.detail.partition(": ")[0] in subjects
        if finding.status == "ok" or finding.check in _OF_CONNECTION or not is_known:
            yield finding


def print_finding(finding: Finding) -> None:
    code = [f"[{finding.code}]"] if finding.code else []
    print(paint(finding.status, 8), paint(finding.check, 13), paint(finding.detail), *code)
    if finding.remedy:
        print(" " * 22, paint(f"-> {finding.remedy}"))
    sys.stdout.flush()


def show_findings(found: Iterable[Finding], *, as_json: bool) -> list[Finding]:
    findings = []
    for finding in found:
        findings.append(finding)
        if not as_json:  # As they come, since a check of the network can take seconds.
            print_finding(finding)
    if as_json:
        print_json({"ok": not has_error(findings), "findings": list(map(asdict, findings))})
    return findings


def has_error(findings: Iterable[Finding]) -> bool:
    return any(finding.status == "error" for finding in findings)
