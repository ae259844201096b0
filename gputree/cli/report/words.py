"""Figures as the report's sentences give them."""

from math import isnan


def percent(share: float) -> str:
    """To one decimal, or to two digits if it is under 1%; a dash where undefined."""
    if isnan(share):
        return "-"
    return f"{100 * share:.2g}%" if 0 < abs(share) < 0.01 else f"{share:.1%}"


def amount(value: float) -> str:
    """A value of the target, to five digits or to a whole number; a dash where undefined."""
    if isnan(value):
        return "-"
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:#.5g}"


def times(ratio: float) -> str:
    """A ratio such as a lift, to two decimals; a dash where undefined."""
    return "-" if isnan(ratio) else f"{ratio:.2f}"


def chance(p_value: float) -> str:
    """Such as "p = 0.03"."""
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.2g}"
