"""What a Lite tenant uses of its pod. The container's own figures are those of all tenants."""

from typing import Any

from clawmanager_client.toolkit._pod_gateway import PodGateway


class PodShare:
    def __init__(self, pod: PodGateway) -> None:
        self._pod = pod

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
        reason, used, limit = usage["last_ended"], usage["disk_bytes"], usage["disk_limit_bytes"]
        if is_full := 0 < limit < (used or 0):
            reason = f"its files take {used >> 20:,} MB, and may take {limit >> 20:,} MB"
        gap = answer["confinement_gap"]
        return {
            "limits": {
                "status": "error" if is_full else "warning" if reason else "ok",
                "reason": reason,
            },
            "confinement": {"status": "warning" if gap else "ok", "reason": gap},
        }
