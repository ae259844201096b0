"""Measurements as text."""

from math import floor, log10


def percent(share: float) -> str:
    return f"{share:+.1%}" if abs(share) < 1 else f"{share:+,.0%}"


def duration(seconds: float) -> str:
    if seconds >= 0.9995:
        return f"{seconds:,.0f} s" if seconds >= 99.5 else f"{seconds:.1f} s"
    return f"{seconds * 1e3:.0f} ms" if seconds >= 0.00995 else f"{seconds * 1e3:.1f} ms"


def size(n_bytes: float) -> str:
    unit, scale = ("GB", 1e9) if n_bytes >= 1e9 else ("MB", 1e6) if n_bytes >= 1e6 else ("kB", 1e3)
    return f"{n_bytes / scale:.{int(0 < n_bytes < 9.95 * scale)}f} {unit}"


def format_of_losses(least: float) -> str:
    """One format for a column, in which the least loss has four digits."""
    return f",.{max(0, 3 - floor(log10(least)))}f" if 1e-4 <= least < 1e9 else ".2e"
