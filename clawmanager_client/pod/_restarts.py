"""When a process that has ended is started again."""

from clawmanager_client.pod._failures import is_retryable

LONGEST_PAUSE = 300
_STEADY_SECONDS = 60
_MOST_FAILURES = 5


def failures_in_a_row(before: int, ran_seconds: float) -> int:
    return 1 if ran_seconds >= _STEADY_SECONDS else before + 1


def pause_after(failures: int) -> float:
    return min(0.25 * 2.0 ** min(failures - 1, 20), LONGEST_PAUSE)


def is_final(cause: str, failures: int) -> bool:
    """Whether a gateway's failure is reported as `error`."""
    return failures >= _MOST_FAILURES or not is_retryable(cause)


def pause_in_error(cause: str, failures: int) -> float:
    """Unless its settings change sooner."""
    return pause_after(failures) if is_retryable(cause) else LONGEST_PAUSE
