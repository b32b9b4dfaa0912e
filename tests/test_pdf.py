"""PDFs, as people have them, to blocks. The samples are model-written."""

import io
import random
import socket

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageFont
from reportlab.lib.styles import getSampleStyleSheet
from reportlab.lib.utils import ImageReader
from reportlab.pdfgen.canvas import Canvas
from reportlab.platypus import Paragraph, SimpleDocTemplate, Table

from kg_bart_agent.documents.pdf import ocr, read_pdf
from kg_bart_agent.documents.pieces import pieces, render
from kg_bart_agent.errors import KgBartError

BOLD = "Helvetica-Bold"


def pdf(*pages, **options):
    """A page is a list of (x, y, text[, size[, font]]), and of functions that draw on the canvas."""
    file = io.BytesIO()
    canvas = Canvas(file, **options)
    for page in pages:
        for mark in page:
            if callable(mark):
                mark(canvas)
            else:
                x, y, text, size, font = (*mark, *(11, "Helvetica")[len(mark) - 3 :])
                canvas.setFont(font, size)
                canvas.drawString(x, y, text)
        canvas.showPage()
    canvas.save()
    return file.getvalue()


def column(*texts, x=60, y=700, pitch=14, size=11):
    return [(x, y - pitch * number, text, size) for number, text in enumerate(texts)]


def flowed(*parts):
    file = io.BytesIO()
    SimpleDocTemplate(file).build([marked_up(part) if isinstance(part, str) else part for part in parts])
    return file.getvalue()


def marked_up(text):
    return Paragraph(text, getSampleStyleSheet()["BodyText"])


def texts(data, notes=None):
    sections = read_pdf(data, "file", [] if notes is None else notes)
    return [piece.text for section in sections for piece in pieces(section.blocks)]


def outline(data):
    return [(section.title, render(pieces(section.blocks))) for section in read_pdf(data, "file", [])]


def picture(*lines):
    image = Image.new("L", (1190, 1684), "white")
    for number, line in enumerate(lines):
        ImageDraw.Draw(image).text((120, 200 + 34 * number), line, font=ImageFont.load_default(24))
    return lambda canvas: canvas.drawImage(ImageReader(image), 0, 0, 595, 842)


@pytest.fixture
def without_ocr(monkeypatch):
    monkeypatch.setattr(ocr, "is_installed", lambda: False)


def test_a_page_is_the_place_and_running_heads_are_dropped(without_ocr):
    def margins(number):
        return [(70, 810, "Acme confidential", 9), (70, 30, f"Page {number} of 3", 9)]

    first = column("Helmets must be worn in the yard by every visitor to", "Acme. Boots are", pitch=22)
    second = column("free.", "Gloves cost 4 euros.", pitch=22)
    data, notes = pdf([(60, 730, "Safety", 18), *first, *margins(1)], [*second, *margins(2)], []), []
    assert [(s.title, s.place, render(pieces(s.blocks))) for s in read_pdf(data, "a", notes)] == [
        ("Safety", "page 1", "Helmets must be worn in the yard by every visitor to Acme. Boots are free."),
        ("Safety", "page 2", "Gloves cost 4 euros."),
    ]
    assert "no text on page 3" in notes[0]
    assert notes[1] == "left out running heads on page 1, 2"


def test_figures_in_the_margins_stay_unless_they_count_the_pages():
    pages = [
        [(60, 800, f"Order {710 + n}"), (60, 600, "Sent."), (60, 60, f"To pay: {9 * n}0"), (60, 20, f"Shop, sheet {n}")]
        for n in (1, 2, 3)
    ]
    assert outline(pdf(*pages))[1] == ("Order 712", "Sent.\nTo pay: 180")


def test_columns_keep_their_order_and_a_sentence_runs_from_one_to_the_next():
    left = [
        "The library lends up to twelve books to each",
        "of its members, and the van takes them to",
        "Upper Marsh on Mondays. A late book costs",
    ]
    right = [
        "20 cents for each day that it is kept at home.",
        "The reading room is open to all and has",
        "Wi-Fi, but it shuts at noon on Saturdays.",
    ]
    across = [mark for pair in zip(column(*left), column(*right, x=310), strict=True) for mark in pair]
    assert " ".join(texts(pdf(across))) == " ".join(left + right)
    assert "A late book costs 20 cents for each day that it is kept at home." in texts(pdf(across))


@pytest.mark.parametrize(
    ("end", "start", "expected"),
    [
        ("help-", "line@acme.example", "help-line@acme.example"),
        ("AB-", "1200", "AB-1200"),
        ("re-", "cover", "re-cover"),
        ("infor-", "mation", "information"),
        ("cus-", "tomer", "customer"),  # as the next line spells it
        ("pre-", "and post-sale", "pre- and post-sale"),
    ],
)
def test_only_the_typesetters_hyphens_go(end, start, expected):
    data = pdf(column(f"The note that came with the parcel says {end}", f"{start} to each customer."))
    assert texts(data) == [f"The note that came with the parcel says {expected} to each customer."]


def test_superscripts_never_join_a_figure():
    data = flowed("It costs $40<super>2</super> for 10<super>6</super> seeds.")
    assert texts(data) == ["It costs $40 [2] for 10^6 seeds."]


def test_a_figure_in_larger_type_is_no_superscript():
    assert texts(flowed('It costs <font size="14">$310</font> in all (from 2031).')) == [
        "It costs $310 in all (from 2031)."
    ]


def test_a_watermark_stays_out_of_the_sentence_that_it_crosses():
    def watermark(canvas):
        canvas.translate(150, 640)
        canvas.rotate(35)
        canvas.setFont(BOLD, 60)
        canvas.drawString(0, 0, "DRAFT")

    lines = ["The fee for the hall is paid to the caretaker by the first day of", "March, and it is $40."]
    assert texts(pdf([*column(*lines), watermark])) == [" ".join(lines), "DRAFT"]


def test_struck_and_hidden_text_is_left_out_but_white_on_dark_is_read():
    notes = []
    struck = 'A kettle is <strike>$60</strike> $45. <font color="white">Code HIDDEN9.</font>'
    data = flowed(
        struck, '<font color="white">Secret.</font>', '<font color="white" backColor="navy">Open daily.</font>'
    )
    assert texts(data, notes) == ["A kettle is $45.", "Open daily."]
    assert notes == ["left out struck text on page 1", "left out hidden text on page 1"]


def test_bold_lines_and_questions_head_what_follows_and_large_facts_stay():
    fact = '<font size="15">Balance: $310.20</font>'
    data = flowed(
        "<b>Parking</b>", "It is free for all of our guests.", fact, "Thank you.", "Can I charge a car?", "No."
    )
    assert outline(data) == [
        ("Parking", "It is free for all of our guests.\nBalance: $310.20\nThank you."),
        ("Can I charge a car?", "No."),
    ]


def test_lists_keep_their_numbers_and_nesting_and_code_its_indent():
    page = [(60, 700, "Do this:"), (60, 684, "3. Open the lid."), (80, 670, "• slowly"), (60, 656, "4. Run:")]
    page += [(60, 630, "if hot:", 10, "Courier"), (84, 618, "stop()", 10, "Courier")]
    assert outline(pdf(page))[0][1] == "Do this:\n3. Open the lid.\n  - slowly\n4. Run:\n```\nif hot:\n    stop()\n```"


@pytest.mark.parametrize("pitch", [28, 40])
def test_a_slide_has_one_heading_and_its_lines_stay_apart(pitch):
    lines = ["Folds flat in ten seconds", "Weighs 9 kg", "Comes in red"]
    small_print = "All of the figures on this slide are estimates, and they may change before the launch."
    data = pdf(
        [(40, 340, "The Wren", 32), *column(*lines, y=270, pitch=pitch, size=22), (40, 60, small_print, 9)],
        pagesize=(720, 405),
    )
    assert outline(data) == [("The Wren", "\n".join([*lines, small_print]))]


@pytest.mark.parametrize("dots", [" . " * 20, "." * 60, ""])
@pytest.mark.parametrize("title", ["Contents", "In this guide"])
def test_a_contents_page_is_left_out(dots, title):
    names, notes = ["Setting up", "Daily care", "Repairs"], []
    entries = column(*(name + dots for name in names)) + column("2", "3", "4", x=400)
    pages = [[(60, 700, name, 16), (60, 670, f"Read about {name.lower()} here.")] for name in names]
    found = texts(pdf([(60, 730, title, 16), *entries], *pages), notes)
    assert [text for text in found if text != title] == [f"Read about {name.lower()} here." for name in names]
    assert notes == ["left out the table of contents on page 1"]


def test_a_dotted_price_list_is_no_contents_page():
    data = pdf(column(*(f"{name} {'.' * 70} {price}" for name, price in [("Tea", 2), ("Soup", 4), ("Pie", 7)])))
    assert texts(data) == ["Tea: 2", "Soup: 4", "Pie: 7"]


TOOLS = [
    ["Tool", "What it is for", "Deposit"],
    ["Ladder", "Gutters, lofts and any other work that is done above the height of the head", "$30"],
    ["Long handled hedge trimmer", "Hedges and shrubs, with a spare battery and a guard", "$55"],
    ["Drill", "Holes", "$20"],
]


@pytest.mark.parametrize("align", ["TOP", "MIDDLE", "BOTTOM"])
@pytest.mark.parametrize("lines", [None, "LINEBELOW", "GRID", "BOX", "INNERGRID"])
def test_a_row_with_wrapped_cells_stays_whole(align, lines):
    style = [("VALIGN", (0, 0), (-1, -1), align), *([(lines, (0, 0), (-1, -1), 0.5, "black")] if lines else [])]
    grid = Table([list(map(marked_up, row)) for row in TOOLS], [90, 160, 60], style=style)
    rows = [f"Tool: {tool}; What it is for: {use}; Deposit: {price}" for tool, use, price in TOOLS[1:]]
    assert texts(flowed("We lend these.", grid, "Ask at the desk.")) == ["We lend these.", *rows, "Ask at the desk."]


@pytest.mark.parametrize("ruled", [True, False])
@pytest.mark.parametrize("align", ["LEFT", "CENTER"])
def test_merged_headers_and_band_rows_reach_each_row(ruled, align):
    rows = [["Room", "Summer", "", "Winter", ""], ["", "Day", "Week", "Day", "Week"], ["Upstairs"]]
    rows += [["Loft", "40", "200", "30", "150"], ["Den", "45", "220", "", "160"]]
    style = [("SPAN", (1, 0), (2, 0)), ("SPAN", (3, 0), (4, 0)), ("SPAN", (0, 2), (4, 2))]
    style += [("ALIGN", (1, 0), (-1, -1), align), *[("GRID", (0, 0), (-1, -1), 0.5, "black")] * ruled]
    assert texts(flowed(Table(rows, 60, style=style))) == [
        "Upstairs",
        "Room: Loft; Summer, Day: 40; Summer, Week: 200; Winter, Day: 30; Winter, Week: 150",
        "Room: Den; Summer, Day: 45; Summer, Week: 220; Winter, Week: 160",
    ]


@pytest.mark.parametrize("ruled", [True, False])
@pytest.mark.parametrize("repeat", [0, 1])
@pytest.mark.parametrize("count", [38, 90])
def test_a_table_keeps_its_header_across_pages(ruled, repeat, count):
    rows = [[f"Bolt {n}", f"B{n}", f"${n}.50"] for n in range(count)]
    style = [("GRID", (0, 0), (-1, -1), 0.5, "black")] * ruled
    data = flowed(Table([["Part", "Bin", "Cost"], *rows], 70, style=style, repeatRows=repeat))
    assert texts(data) == [f"Part: {part}; Bin: {place}; Cost: {cost}" for part, place, cost in rows]


def test_shaded_rows_are_no_grid():
    style = [("BACKGROUND", (at, row), (at, row), "lightgrey") for at in range(3) for row in (0, 2)]
    data = flowed(Table([list(map(marked_up, row)) for row in TOOLS], [90, 160, 60], style=style))
    assert texts(data) == [f"Tool: {tool}; What it is for: {use}; Deposit: {price}" for tool, use, price in TOOLS[1:]]


def test_lists_side_by_side_are_no_table():
    data = pdf(column("• Cheap", "• Light", "• Quiet") + column("• Slow", "• Small", "• Ugly", x=300))
    assert texts(data) == ["Cheap", "Light", "Quiet", "Slow", "Small", "Ugly"]


def test_a_forms_values_and_ticks_join_their_labels():
    def fields(canvas):
        canvas.acroForm.textfield(name="a", value="ZX-4410", x=200, y=695, height=18)
        canvas.acroForm.textfield(name="b", value="Mill Lane", x=60, y=635, height=18)
        canvas.acroForm.checkbox(name="c", checked=True, x=60, y=597, size=12)
        canvas.acroForm.checkbox(name="d", x=200, y=567, size=12)

    data = pdf([(60, 700, "Permit:"), (60, 660, "Street"), (78, 600, "Resident"), (60, 570, "Has a van"), fields])
    assert texts(data) == ["Permit: ZX-4410", "Street: Mill Lane", "Resident: ticked", "Has a van: not ticked"]


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: pdf([]), "scanned"),
        (lambda: pdf([picture("Rent is due.")]), r"scanned.*\[ocr\]"),
        (lambda: pdf([picture("Rent is due."), (400, 20, "Scanned with PocketScan", 8)]), r"scanned.*\[ocr\]"),
        (lambda: pdf([(60, 700, "Secret.")], encrypt="key"), "encrypted"),
        (lambda: b"%PDF-1.4 cut", "broken"),
        (lambda: b"PK\3\4 another format", "not a PDF"),
    ],
)
def test_an_unreadable_file_names_its_reason(make, cause, without_ocr):
    with pytest.raises(KgBartError, match=cause):
        texts(make())


def test_a_scan_with_a_text_layer_needs_no_ocr(without_ocr):
    lines = [f"The tenant pays for the {thing} on the first day of each month." for thing in ("gas", "water", "bins")]

    def layer(canvas):
        text = canvas.beginText(60, 730)
        text.setTextRenderMode(3)
        text.textLines(lines)
        canvas.drawText(text)

    assert texts(pdf([picture(*lines), layer])) == lines


@pytest.mark.skipif(not ocr.is_installed(), reason="needs the ocr extra")
def test_a_scan_is_read_with_no_network(monkeypatch):
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("it used the network"))
    lines, notes = ["The rent for the flat on Mill Lane is due on the first day of", "March, and it is $740."], []
    assert texts(pdf([picture(*lines)]), notes) == [" ".join(lines)]
    assert "OCR" in notes[0]


def test_pages_past_the_thousandth_are_read():
    assert texts(pdf(*([(60, 500, f"Item {n} is here.")] for n in range(1002))))[-1] == "Item 1001 is here."


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.sets(st.tuples(st.integers(0, 4), st.integers(0, 12)), min_size=1), st.integers(0, 999))
def test_no_layout_loses_a_figure(places, seed):
    chance = random.Random(seed)
    words = {place: f"{chance.choice(['', 'a ', '• ', 'Top '])}${100 + n}" for n, place in enumerate(sorted(places))}
    page = [(60 + 90 * x + chance.choice([0, 0, 20]), 700 - 16 * y, text) for (x, y), text in words.items()]
    found = str(outline(pdf(page)))
    assert all(f"${100 + n}" in found for n in range(len(places)))


@pytest.mark.parametrize("seed", range(20))
def test_a_damaged_file_reads_or_gets_a_named_reason(seed, without_ocr):
    data, chance = bytearray(pdf(column("Pay by Friday.", "1. Sign it."), pageCompression=0)), random.Random(seed)
    for _ in range(12):
        data[chance.randrange(len(data))] = chance.choice(b"0 9-/<(.")
    try:
        assert all(texts(bytes(data)))
    except KgBartError as error:
        assert "broken" in str(error) or "scanned" in str(error)
