"""What came of each case, for people, as JSON and as JUnit XML."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from xml.etree import ElementTree

from clawmanager_client._base.text import mask_secrets, one_line, shorten


@dataclass
class Result:
    name: str
    level: str
    rule: str
    outcome: str = "passed"
    """`passed`, `failed` or `skipped`."""
    known: bool = False
    """Whether it is listed as a known failure."""
    seconds: float = 0
    expected: str = ""
    seen: str = ""
    requests: list[str] = field(default_factory=list)
    output: list[str] = field(default_factory=list)

    def spoils_run(self, strict: bool) -> bool:
        if self.known:
            return self.outcome == "passed"
        return self.outcome == "failed" and (strict or self.level == "required")

    def explain(self) -> list[str]:
        if self.outcome == "passed":
            return ["it passes now; take it off the list of known failures"]
        lines = [f"rule      {self.rule}", f"expected  {self.expected}", f"seen      {self.seen}"]
        for label, texts in (("requests", self.requests or ["none"]), ("output", self.output)):
            lines += [f"{'' if index else label:<10}{text}" for index, text in enumerate(texts)]
        return [shorten(one_line(mask_secrets(line)), 400) for line in lines]


def tally(results: Sequence[Result]) -> list[str]:
    lines = []
    for level in ("required", "recommended"):
        outcomes = [
            "known to fail" if result.known and result.outcome == "failed" else result.outcome
            for result in results
            if result.level == level
        ]
        words = ("passed", "failed", "known to fail", "skipped")
        if counts := [f"{outcomes.count(word)} {word}" for word in words if word in outcomes]:
            lines.append(f"{level} cases: {', '.join(counts)}")
    return lines


def as_junit(results: Sequence[Result], strict: bool) -> bytes:
    suite = ElementTree.Element("testsuite", name="clawmanager-mock", tests=str(len(results)))
    for result in results:
        group, _, name = result.name.partition("/")
        case = ElementTree.SubElement(
            suite, "testcase", classname=group, name=name, time=f"{result.seconds:.2f}"
        )
        if result.spoils_run(strict) or result.outcome != "passed":
            tag = "failure" if result.spoils_run(strict) else "skipped"
            verdict = ElementTree.SubElement(case, tag, message=f"{result.level}: {result.outcome}")
            verdict.text = "\n".join(result.explain())
    suite.set("failures", str(len(suite.findall("*/failure"))))
    suite.set("skipped", str(len(suite.findall("*/skipped"))))
    return bytes(ElementTree.tostring(suite, encoding="utf-8", xml_declaration=True))
