"""Rows of text, the first being the header, as a table for a terminal or a notebook."""

import html
from collections.abc import Collection, Iterable, Sequence

Grid = Sequence[Sequence[str]]
GAP = 2


def text_table(rows: Grid, left: Collection[int] = (0,)) -> str:
    """Columns are set to the right, except those at the positions `left`."""
    columns = []
    for index, cells in enumerate(zip(*rows, strict=True)):
        lengths = list(map(_width, cells))
        width, pad = max(lengths), str.ljust if index in left else str.rjust
        pairs = zip(cells, lengths, strict=True)
        columns.append([pad(cell, width + len(cell) - length) for cell, length in pairs])
    return "\n".join((" " * GAP).join(row).rstrip() for row in zip(*columns, strict=True))


def column_widths(rows: Grid) -> list[int]:
    return [max(map(_width, cells)) for cells in zip(*rows, strict=True)]


def fitted(rows: Grid, width: int, narrowest: int, whole: int = 0) -> Grid:
    """The widest cells shortened, to `narrowest` at most, until lines are within `width`.

    The header and the first `whole` columns stay as they are.
    """
    natural = column_widths(rows)
    floors = natural[:whole] + list(map(_width, rows[0][whole:]))
    widths = natural
    for limit in range(min(max(natural, default=0), width), narrowest - 1, -1):
        widths = [max(floor, min(full, limit)) for floor, full in zip(floors, natural, strict=True)]
        if sum(widths) + GAP * (len(widths) - 1) <= width:
            break
    return [list(map(_cut, row, widths)) for row in rows]


def html_table(caption: str, rows: Grid) -> str:
    def line(cells: Iterable[str], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    # The classes keep Jupyter from typesetting the text between two dollar signs.
    return (
        f'<table class="tex2jax_ignore mathjax_ignore"><caption>{html.escape(caption)}</caption>'
        f"<thead>{line(rows[0], 'th')}</thead>"
        f"<tbody>{''.join(line(row, 'td') for row in rows[1:])}</tbody></table>"
    )


def _width(text: str) -> int:
    """The places that it takes in a terminal."""
    if text.isascii():
        return len(text)
    from rich.cells import cell_len  # every launch prints a table, and few need this import

    return cell_len(text)


def _cut(text: str, width: int) -> str:
    if _width(text) <= width:
        return text
    from rich.cells import set_cell_size

    return set_cell_size(text, width - 1) + "…"
