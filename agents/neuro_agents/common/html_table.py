"""Small tables for notebooks."""

from collections.abc import Sequence
from html import escape


def html_table(caption: str, rows: Sequence[Sequence[object]], has_header: bool = False) -> str:
    """Each row's first cell is its heading. All text is escaped."""
    lines = []
    for number, row in enumerate(rows):
        tags = ["th" if column == 0 or (has_header and number == 0) else "td" for column in range(len(row))]
        cells = (
            f'<{tag} style="text-align:left">{escape(str(cell))}</{tag}>' for tag, cell in zip(tags, row, strict=True)
        )
        lines.append(f"<tr>{''.join(cells)}</tr>")
    return f"<table><caption>{escape(caption)}</caption>{''.join(lines)}</table>"
