"""Hooks for schemathesis: what it cannot know, and each exemption from its checks, by name."""

import json
import re
from pathlib import Path

import schemathesis
from hypothesis import strategies as st

from clawmanager_client._wire.operations import UPLOAD_REFUSALS
from mock_server.packages import make_zip
from tests.support import skill_md

FACTS = json.loads(Path("facts.json").read_text())
REFUSED_PACKAGE = "|".join(map(re.escape, UPLOAD_REFUSALS))

# Each is matched against "<operation>: <check>: <status> <body>\\n<the check's message>".
EXEMPTIONS = {
    # The real server's oddities.
    "a wrong method is 404": r"\w+: Wrong response to undeclared method: 404 404 page not found",
    "the download is open": (
        r"downloadSkill: (API accepts (requests without|invalid) authentication"
        r"|Missing required header accepted|Schema-violating request accepted): 200 PK"
    ),
    "an unknown version is 500": r"downloadSkill: .*: 500 .*(invalid skill version|version not found)",
    "a refused package is 500": rf"uploadSkill: .*: 500 .*({REFUSED_PACKAGE})",
    "a value too long for its column is 500": r"\w+: Server error: 500 .*Data too long for column",
    "a second duplicate in one second is 500": r"reportInventory: Server error: 500 .*Duplicate entry",
    "a wrong bootstrap token is 400": r"register: Unexpected response to invalid authentication: .*got `400",
    "an unknown instance's skills are 500": r"reportPodSkills: Server error: 500 .*instance not found",
    "any word passes as a state": r"reportGateways: Schema-violating request accepted: 200",
    "Go reads a body of null as {}": r"reportPodSkills: Schema-violating request accepted: 200",
    "Go reads null in a list of strings as empty": (
        r"registerPod: Schema-violating request accepted: 200.*in body - capabilities"
    ),
    "Go refuses a form with a control character in a header": (
        r"uploadSkill: Schema-valid request rejected: 400 .*file is required"
    ),
    # Rules across fields, which a schema of OpenAPI 3.0 cannot state for a generator.
    "a pod needs an id or two names": r"\w+: Schema-valid request rejected: 400 .*pod_id or namespace",
    "a range must not be reversed": r"createGateway: Schema-valid request rejected: 400 port_range ends",
    "a drained pod is not ready": r"podReadiness: Server error: 503 runtime pod is draining",
    "a stop must name a running gateway": r"confirmStop: Schema-valid request rejected: 409",
    "the next generation replaces a gateway": r"getGateway: Created resource not found: 404",
    "bytes are not always a skill": r"putSkill: Schema-valid request rejected: 422 .*(SKILL.md|package)",
    "variables must suit exec": r"createGateway: Schema-valid request rejected: 400 environment has",
}

schemathesis.openapi.media_type(
    "application/zip", st.text().map(lambda text: make_zip({"top/SKILL.md": text})) | st.binary()
)
schemathesis.openapi.media_type(
    "text/markdown", st.text().map(lambda text: skill_md("notes", text).encode()) | st.binary()
)


@schemathesis.hook
def before_call(context, case, kwargs):
    """Put what only the set-up knows in the place of values that are valid in form."""
    if (case.meta and case.meta.generation.mode.is_negative) or not isinstance(case.body, dict):
        return
    # A changed form would be judged anew, and its bytes as no string.
    if case.operation.definition.raw["operationId"] != "uploadSkill":
        case.body = {name: FACTS.get(name, value) for name, value in case.body.items()}


@schemathesis.hook
def after_call(context, case, response):
    if response.status_code < 300:
        with open("answered", "a") as file:
            print(case.operation.definition.raw["operationId"], file=file)


@schemathesis.hook
def filter_failure(context, failure, case, response):
    """False drops a failure."""
    reply = f"{response.status_code} {response.content[:2000].decode(errors='replace')}"
    seen = f"{case.operation.definition.raw['operationId']}: {failure.title}: {reply}"
    seen += f"\n{failure.message}"
    return not any(re.match(pattern, seen, re.DOTALL) for pattern in EXEMPTIONS.values())
