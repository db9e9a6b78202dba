# SPDX-License-Identifier: GPL-2.0
"""The figures in docs/performance.md: each is a table's row that starts with its key."""

COLUMN = "Measured"


def number(value: float) -> str:
    return f"{value:,.2f}" if value < 100 else f"{value:,.0f}"


def with_figures(text: str, figures: dict[str, float]) -> str:
    """Rows whose key was not measured stay as they are."""
    lines, column = [], None
    for line in text.splitlines():
        cells = line.split(" | ")
        key = cells[0].strip("| `")
        if not line.startswith("|"):
            column = None
        elif COLUMN in cells:
            column = cells.index(COLUMN)
        elif column and key in figures:
            cells[column] = number(figures[key])
        lines.append(" | ".join(cells))
    return "\n".join(lines) + "\n"
