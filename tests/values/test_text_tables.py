"""Tables for a terminal, which arrays, jobs and the command line share."""

from hypothesis import given, settings
from hypothesis import strategies as st
from rich.cells import cell_len

from fxtr.core.text_tables import GAP, fitted, text_table

cells = st.text("ab é漢🙂", min_size=1, max_size=40).map(lambda text: f"{text}.")
grids = st.integers(1, 4).flatmap(
    lambda width: st.lists(st.lists(cells, min_size=width, max_size=width), min_size=1, max_size=5)
)


@settings(derandomize=True)
@given(grids)
def test_wide_characters_keep_columns_in_line(rows):
    assert len(set(map(cell_len, text_table(rows, left=()).split("\n")))) == 1


@settings(derandomize=True)
@given(grids, st.integers(0, 60))
def test_cells_are_cut_to_fit_but_not_the_header_or_whole_columns(rows, spare):
    header = ["name"] * len(rows[0])
    whole = max(cell_len(row[0]) for row in [header, *rows])
    width = whole + (len(header) - 1) * (5 + GAP) + spare
    cut = fitted([header, *rows], width, narrowest=5, whole=1)
    assert cut[0] == header and [row[0] for row in cut[1:]] == [row[0] for row in rows]
    assert max(map(cell_len, text_table(cut).split("\n"))) <= width
