"""The NCCL jobs and their answers, which tests/jobs/nccl/truth.json explains."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
JOBS = ROOT / "tests/jobs/nccl"
RECORDED = ROOT / "tests/nccl/recorded"
# The releases on the rig. From 2.16, backend="nccl" means nccl2.
TORCHES = ("2.14", "2.16")
HANG_AFTER = 5


@dataclass(frozen=True)
class Case:
    name: str
    script: str
    states: list[str]
    detail: str
    env: dict[str, str] = field(default_factory=dict)
    hang_after: float = HANG_AFTER
    healthy: bool = False
    culprit: int | None = None
    kinds: list[str] | None = None
    named_as: str | None = None
    function: str | None = None
    needs_plugin_on: list[str] = field(default_factory=list)

    @property
    def needs_incident(self) -> bool:
        return set(self.states) <= {"hung", "failed"}

    def snapshot(self, torch: str) -> Path:
        return RECORDED / torch / f"{self.name}.hangscope"

    def flags(self, torch: str) -> list[str]:
        return ["--nccl"] if torch in self.needs_plugin_on else []

    def innocents_blamed(self, verdict: Any) -> list[int]:
        culprits = {rank for finding in verdict["findings"] for rank in finding["culprits"]}
        return sorted(culprits - {self.culprit})

    def errors(self, verdict: Any) -> list[str]:
        """How a verdict, as `diagnose --json` gives it, differs from the answer."""
        errors = []

        def compare(what: str, seen: object, acceptable: Sequence[object]) -> None:
            if seen not in acceptable:
                errors.append(f"{what} {seen}, not {' or '.join(map(str, acceptable))}")

        findings = verdict["findings"]
        compare("state", verdict["state"], self.states)
        compare("innocent culprits", self.innocents_blamed(verdict), [[]])
        compare("findings", len(findings), [1] if self.named_as else [0, 1])
        for finding in findings[:1]:
            if self.kinds:
                compare("kind", finding["kind"], self.kinds)
            if self.named_as:
                suspects = finding["suspects"] if self.named_as == "suspect" else []
                compare(f"{self.named_as}s", finding["culprits"] + suspects, [[self.culprit]])
            if self.function:
                compare("function", (finding["where"] or {}).get("function"), [self.function])
        return errors


CASES = {
    name: Case(name, **answer)
    for name, answer in json.loads((JOBS / "truth.json").read_text())["jobs"].items()
}
