"""How long to wait before the next try."""

import random

from clawmanager_client._base.errors import UnavailableError


class Backoff:
    """Delays that double up to `cap`, each cut by up to half so that a fleet spreads out."""

    def __init__(self, cap: float = 30) -> None:
        self.cap = cap
        self.failures = 0

    def after(self, error: Exception | None = None) -> float:
        ceiling = min(self.cap, 0.5 * 2.0 ** min(self.failures, 20))
        self.failures += 1
        asked = error.retry_after if isinstance(error, UnavailableError) else None
        # A longer Retry-After than this would cost the agent its `online`.
        return max(random.uniform(ceiling / 2, ceiling), min(asked or 0, max(self.cap, 20)))
