"""Grids of cells to rows that stand alone."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kg_bart_agent.documents.pieces import pieces
from kg_bart_agent.documents.tables import Cell, table
from kg_bart_agent.documents.windows import with_leads


def quoted(rows, **options):
    """Each row after the labels over it."""
    found = pieces(table(rows, **options))
    rows = [piece for piece in found if piece.marker]
    return [" > ".join(piece.text for piece in with_leads([row.position], found)) for row in rows]


def bold(*texts):
    return [Cell(text, header=True) for text in texts]


@pytest.mark.parametrize(
    "header",
    [
        [[Cell("Ferry", rows=2), Cell("Fare", columns=2)], ["Adult", "Child"]],
        [["Ferry", Cell("Fare", columns=2)], ["", "Adult", "Child"]],
        [["Ferry", "Fare", ""], ["", "Adult", "Child"]],
        [["", "Fare", ""], ["Ferry", "Adult", "Child"]],
        [["Ferry", "Fare", "Fare"], ["Ferry", "Adult", "Child"]],
        [bold("Ferry", "Fare", "Fare"), bold("", "Adult", "Child")],
    ],
)
def test_a_header_of_two_rows_gives_each_column_one_name(header):
    assert quoted([*header, ["Skye", "£9", "£4"]]) == ["Ferry: Skye; Fare, Adult: £9; Fare, Child: £4"]


def test_a_header_may_have_three_rows_and_figures():
    header = [[Cell("Zone", rows=3), Cell("Parcel", columns=2)], [Cell("By air", columns=2)], ["1 kg", "5 kg"]]
    assert quoted([*header, ["Asia", "9", "30"]]) == ["Zone: Asia; Parcel, By air, 1 kg: 9; Parcel, By air, 5 kg: 30"]


@pytest.mark.parametrize("band", [lambda text: [Cell(text, columns=3)], lambda text: [text, "", ""], lambda t: [t] * 3])
def test_captions_titles_and_bands_lead_their_rows(band):
    rows = [band("Fares"), ["Ferry", "Day", "Fare"], band("Summer"), ["Skye", "Mon", "9"], band("Winter")]
    assert quoted([*rows, ["Skye", "Mon", "7"]], caption="Table 1") == [
        "Table 1: Fares > Summer > Ferry: Skye; Day: Mon; Fare: 9",
        "Table 1: Fares > Winter > Ferry: Skye; Day: Mon; Fare: 7",
    ]


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([["Age", "30"], ["Name:", "Al"]], ["Age: 30", "Name: Al"]),
        ([["City", "Limit"], ["Leeds", "£110"]], ["Leeds: £110 (City: Limit)"]),
        ([bold("City", "Head"), ["Leeds", "Al"]], ["City: Leeds; Head: Al"]),
        ([["Al", "HR", "1"], ["Bo", "IT", "2"]], ["Al; HR; 1", "Bo; IT; 2"]),
        ([["Item", "2023", "2024"], ["Rent", "5", "6"]], ["Item: Rent; 2023: 5; 2024: 6"]),
        ([["", "1 kg", "5 kg"], ["Asia", "9", "30"]], ["Asia; 1 kg: 9; 5 kg: 30"]),
        ([["Name:", "Al", "Team:", "HR"], ["Room:", "B", "Desk:", "C"]], ["Name: Al; Team: HR", "Room: B; Desk: C"]),
        ([bold("A", "b" * 201), ["C", "1"]], [f"A: {'b' * 201}", "C: 1"]),
        ([["A", "B", "C"], ["d", "", "1"], ["A", "B", "C"], ["e", "f", ""]], ["A: d; C: 1", "A: e; B: f"]),
        (
            [["A", "B", "C"], [Cell("d", rows=2), "1", "2"], [Cell("3", columns=2)]],
            ["A: d; B: 1; C: 2", "A: d; B / C: 3"],
        ),
        (
            [["Feature", "Free", "Pro"], ["Logs", "", "✔️"], ["Mail", "✓", "✗"], ["Fax", "", ""], ["Web", "✓", "✓"]],
            [
                "Feature: Logs; Free: not ticked; Pro: yes",
                "Feature: Mail; Free: yes; Pro: no",
                "Feature: Fax; Free: not ticked",
                "Feature: Web; Free: yes; Pro: yes",
            ],
        ),
    ],
)
def test_each_cell_is_read_with_what_names_it(rows, expected):
    assert quoted(rows) == expected


FULL_ROWS = [[str(number) for number in range(45)]] * 6  # the header of an empty column is left out
SPANS = st.sampled_from([1, 1, 1, 2, 3, 0, -1])
CELLS = st.builds(Cell, st.sampled_from(["", "", "ab", "cd", "ef:", "17", "✓"]), SPANS, SPANS, st.booleans())


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.lists(CELLS, max_size=5), max_size=6), st.integers(0, 3))
def test_no_grid_loses_a_cell(rows, header_rows):
    text = " ".join(piece.text for piece in pieces(table([*rows, *FULL_ROWS], header_rows=header_rows)))
    assert all(cell.text.rstrip(":").replace("✓", "yes") in text for cells in rows for cell in cells)


def test_a_row_of_equal_values_is_no_band():
    rows = [["Read", "Write", "Delete"], ["Yes", "Yes", "Yes"], ["Yes", "No", "No"]]
    assert quoted(rows, header_rows=1) == ["Read: Yes; Write: Yes; Delete: Yes", "Read: Yes; Write: No; Delete: No"]
