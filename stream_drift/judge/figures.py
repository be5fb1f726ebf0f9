"""Numbers as a finding's text shows them."""

from stream_drift.timeline import DAY, HOUR, MINUTE, SECOND

_UNITS = ((DAY, "days"), (HOUR, "hours"), (MINUTE, "minutes"), (SECOND, "seconds"))


def percent(share: float, apart_from: float | None = None) -> str:
    """Beside another share, it has more digits if they are tiny or would look the same."""
    if apart_from is not None and (0 < share < 0.01 or percent(share) == percent(apart_from)):
        return f"{number(100 * share, 100 * apart_from)}%"
    if 0 < share < 0.001:
        return "under 0.1%" if share > 1e-5 else "0%"
    return f"{share:.1%}" if 0 < share < 0.095 or 0.985 < share < 0.9995 else f"{abs(share):.0%}"


def number(value: float, apart_from: float | None = None) -> str:
    """Three digits, or as many as tell it from the other."""
    digits = next((d for d in range(3, 13) if apart_from is None or f"{value:.{d}g}" != f"{apart_from:.{d}g}"), 3)
    return f"{float(f'{value:.{digits}g}') if abs(value) > 1e-300 else 0:,.12g}"


def length(span: float) -> str:
    """A span of milliseconds, in the largest unit of which it holds two."""
    size, unit = next((unit for unit in _UNITS if span >= 2 * unit[0]), _UNITS[-1])
    return f"{round(span / size)} {unit}"
