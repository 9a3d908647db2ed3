"""What a Lite tenant uses of its pod. The container's own figures are those of all tenants."""

from typing import Any

from clawmanager_client.toolkit._pod_gateway import PodGateway


class PodShare:
    def __init__(self, pod: PodGateway) -> None:
        self._pod = pod
        self._told: dict[str, Any] | None = None

    def tell(self, verdict: dict[str, Any]) -> None:
        """For `status` in the pod, whose agent does not read a tenant's files."""
        if verdict != self._told and self._pod._ask(verdict=verdict):
            self._told = verdict

    def recent_crashes(self) -> int:
        return int(self._pod._recent_answer().get("recent_crashes", 0))

    def usage(self) -> dict[str, Any]:
        """Raises `ConnectionError` if the pod agent does not answer."""
        if usage := self._pod._recent_answer().get("usage"):
            return dict(usage)
        raise ConnectionError("the pod agent does not answer")

    def summary(self) -> dict[str, int | None]:
        usage = self._pod._recent_answer(may_ask=False).get("usage", {})
        limit = {"disk_limit_bytes": size} if (size := usage.get("disk_limit_bytes")) else {}
        return {"disk_used_bytes": usage.get("disk_bytes"), **limit}

    def health(self) -> dict[str, Any]:
        answer = self._pod._recent_answer()
        if not (usage := answer.get("usage")):
            return {"limits": {"status": "unknown", "reason": "the pod agent does not answer"}}
        return limits_health(usage, answer["confinement_gap"])


def limits_health(usage: dict[str, Any], confinement_gap: str) -> dict[str, Any]:
    used, limit = usage["disk_bytes"] or 0, usage["disk_limit_bytes"]
    limits = {"status": "ok", "reason": ""}
    if 0 < limit < used:
        reason = f"its files take {used >> 20:,} MB, and may take {limit >> 20:,} MB"
        limits = {"status": "error", "code": "disk_full", "reason": reason}
    elif usage["last_ended"]:
        limits = {"status": "warning", "code": "program_ended", "reason": usage["last_ended"]}
    confinement = {"status": "warning" if confinement_gap else "ok", "reason": confinement_gap}
    return {"limits": limits, "confinement": confinement}
