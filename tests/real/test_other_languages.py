"""The examples in TypeScript and Go, on code that is generated from the contract."""

import json
import shutil
import subprocess

import pytest

from tests.support import MOCK, ROOT

pytestmark = pytest.mark.timeout(600)


def built(language, folder, *steps):
    shutil.copytree(ROOT / "openapi", folder / "openapi")
    copy = shutil.copytree(ROOT / "examples" / language, folder / "examples" / language)
    for step in steps:
        subprocess.run(step.split(), cwd=copy, check=True)
    return copy


def grade(*arguments):
    command = [*MOCK, "check", "--json", "--jobs=5", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return [case["outcome"] for case in json.loads(done.stdout)["cases"]]


@pytest.fixture(scope="module")
def typescript(tmp_path_factory):
    steps = ("npm ci --silent --no-audit", "npm run generate", "npm run check")
    return built("typescript", tmp_path_factory.mktemp("typescript"), *steps) / "src/main.ts"


@pytest.mark.parametrize("dialect", ["recorded", "2026-07", "2026-08"])
def test_the_typescript_agent_passes_every_required_case(typescript, dialect):
    outcomes = grade("--level=required", f"--dialect={dialect}", "--", "node", typescript)
    assert outcomes == ["passed"] * 31


def test_the_go_agent_registers_reports_and_answers_a_health_check(tmp_path):
    agent = built("go", tmp_path, "go generate", "go vet .", "go build") / "agent"
    cases = (
        "lifecycle/register",
        "commands/health_check",
        "commands/unknown-type",
        "faults/session-expiry",
    )
    assert grade(*(f"--only={case}" for case in cases), "--", agent) == ["passed"] * 4
