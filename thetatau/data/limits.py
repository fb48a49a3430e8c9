"""Size limits, set above a whole PISA cycle (some 700,000 students and 1,000 items)."""

LIMITS = {
    "persons": 2_000_000,
    "items": 5_000,
    "observed cells": 200_000_000,
    "person variables": 5_000,
}
MAX_SCORE = 30


def require_within_limit(kind: str, count: int) -> None:
    """Refuse a count past its limit. Call it as soon as the count is known to be that high."""
    if count > LIMITS[kind]:
        raise ValueError(
            f"The data have at least {count:,} {kind}; the limit is {LIMITS[kind]:,}. "
            "Read a part of them, such as one domain or some of the countries."
        )
