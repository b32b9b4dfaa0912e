"""Word, Excel, PowerPoint, OpenDocument, RTF, EPUB and e-mail files, as a reply would quote them."""

import io
import zipfile
from email.message import EmailMessage

import docx
import openpyxl
import pptx
import pytest
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from docx.shared import Pt
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.cell.text import InlineFont
from openpyxl.styles import Font

from kg_bart_agent.documents.office import archive
from kg_bart_agent.documents.pieces import pieces, render
from kg_bart_agent.documents.readers import read
from kg_bart_agent.documents.windows import with_leads
from kg_bart_agent.errors import KgBartError

NAMESPACES = nsdecls("w", "w14", "m")


def outline(name, data, notes=None):
    """Each section's headings, and its text."""
    sections = read(name, data, [] if notes is None else notes)
    return [(f"{s.above} > {s.title}".removeprefix(" > "), render(pieces(s.blocks))) for s in sections]


def text_of(name, data, notes=None):
    return "\n".join(text for _, text in outline(name, data, notes))


def quote(name, data, word):
    """The first piece that holds the word, with its leads."""
    for section in read(name, data, []):
        own = pieces(section.blocks)
        for piece in own:
            if word in piece.text:
                return render(with_leads([piece.position], own))
    return None


def saved(document):
    document.save(file := io.BytesIO())
    return file.getvalue()


def zipped(parts):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as packed:
        for name, content in parts.items():
            packed.writestr(name, content)
    return file.getvalue()


def word(body, **parts):
    """From the XML of the body, and of parts such as `styles`."""
    files = {"word/document.xml": f"<w:document {NAMESPACES}><w:body>{body}</w:body></w:document>"}
    for name, content in parts.items():
        files[f"word/{name}.xml"] = f"<w:{name} {NAMESPACES}>{content}</w:{name}>"
    return zipped(files)


def run(text, style=""):
    return f'<w:r><w:rPr>{style}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'


def line(*runs, style=""):
    runs = [part if part.startswith("<") else run(part) for part in runs]
    return f"<w:p><w:pPr>{style}</w:pPr>{''.join(runs)}</w:p>"


def add_table(document, rows, style=None):
    table = document.add_table(len(rows), len(rows[0]), style)
    for row, values in zip(table.rows, rows, strict=True):
        for cell, value in zip(row.cells, values, strict=True):
            cell.text = value
    return table


def field(inside, data=""):
    def mark(kind, content=""):
        return f'<w:r><w:fldChar w:fldCharType="{kind}">{content}</w:fldChar></w:r>'

    start = mark("begin", data and f"<w:ffData>{data}</w:ffData>") + "<w:r><w:instrText>REF x</w:instrText></w:r>"
    return start + mark("separate") + inside + mark("end")


BOLD, RAISED = "<w:b/>", '<w:vertAlign w:val="superscript"/>'


def test_word_keeps_headings_lists_and_tables():
    document = docx.Document()
    document.add_heading("Handbook", 0)
    document.add_heading("Travel", 1)
    document.add_paragraph("Book these early:")
    document.add_paragraph("trains", "List Bullet")
    document.add_paragraph("Table 1 Hotels", "Caption")
    add_table(document, [["City", "Limit", "Unit"], ["Oslo", "900", "kroner"]])
    assert outline("a.docx", saved(document)) == [
        ("Handbook > Travel", "Book these early:\n- trains\nTable 1 Hotels\n- City: Oslo; Limit: 900; Unit: kroner")
    ]


@pytest.mark.parametrize(
    ("runs", "expected"),
    [
        (["See ", field(run("25")), " days."], "See 25 days."),
        (["Take 10", run("−", RAISED), run("6", RAISED), " g."], "Take 10^−6 g."),
        (["Pay $25", run("1", RAISED), " by the 3", run("rd", RAISED), "."], "Pay $25^1 by the 3rd."),
        (
            ["Wait ", run("5", "<w:i/>"), " days for CO", run("2", '<w:vertAlign w:val="subscript"/>')],
            "Wait 5 days for CO2",
        ),
        (["Pay ", run("5", "<w:dstrike/>"), run("6", "<w:vanish/>"), run("7", '<w:vanish w:val="0"/>')], "Pay 7"),
        (["Pay", run(" less", '<w:rStyle w:val="Secret"/>'), " now."], "Pay now."),
        (["Pay ", "<w:del><w:r><w:delText>5</w:delText></w:r></w:del>", f"<w:ins>{run('6')}</w:ins>"], "Pay 6"),
        (["Call 555", "<w:r><w:noBreakHyphen/></w:r>", "0188."], "Call 555-0188."),
        (["Keep it ", '<w:r><w:sym w:font="Symbol" w:char="F0A3"/></w:r>', "4 bar."], "Keep it ≤4 bar."),
        (["So ", "<m:oMath><m:r><m:t>x=2</m:t></m:r></m:oMath>", "."], "So x=2."),
        (
            [
                "Size: ",
                field("", '<w:ddList><w:result w:val="1"/><w:listEntry w:val="S"/><w:listEntry w:val="M"/></w:ddList>'),
            ],
            "Size: M",
        ),
        (
            [
                "Name:",
                f"<w:sdt><w:sdtPr><w:showingPlcHdr/></w:sdtPr><w:sdtContent>{run('Click')}</w:sdtContent></w:sdt>",
            ],
            "Name:",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_word_runs_read_as_they_show(runs, expected):
    styles = '<w:style w:type="character" w:styleId="Secret"><w:rPr><w:vanish/></w:rPr></w:style>'
    assert text_of("a.docx", word(line(*runs), styles=styles)) == expected


def test_a_footnote_is_quoted_with_its_sentence():
    body = line("Lockers are free.", '<w:r><w:footnoteReference w:id="4"/></w:r>', " Towels are not.")
    data = word(body, footnotes=f'<w:footnote w:id="4">{line("Guests pay $3.")}</w:footnote>')
    assert quote("a.docx", data, "Guests") == "Lockers are free (note: Guests pay $3)."


def box(ticked):
    state = f'<w14:checkbox><w14:checked w14:val="{int(ticked)}"/></w14:checkbox>'
    return f"<w:sdt><w:sdtPr>{state}</w:sdtPr><w:sdtContent>{run('o')}</w:sdtContent></w:sdt>"


def old_box(ticked):
    return field("", f'<w:checkBox><w:default w:val="0"/>{"<w:checked/>" * ticked}</w:checkBox>')


@pytest.mark.parametrize(
    "body",
    [
        line("Meal:") + line(box(False), " Fish") + line(box(True), " Vegan"),
        line("Meal: ", old_box(False), " Fish ", old_box(True), " Vegan"),
        line("Meal: Fish ☐ Vegan ", '<w:r><w:sym w:font="Wingdings" w:char="F0FE"/></w:r>'),
    ],
    ids=["controls", "fields", "symbols"],
)
def test_ticked_choices_are_kept_apart_from_the_rest(body):
    assert quote("a.docx", word(body), "Vegan") == "Meal:\n- Vegan (ticked)"
    assert quote("a.docx", word(body), "Fish") == "Left unticked:\n- Fish"


def test_bold_lines_and_questions_are_headings_but_facts_and_warnings_stay():
    body = [
        line(run("GYM", BOLD)),
        line(run("Gold ", BOLD), run("tier", BOLD), "<w:r><w:br/></w:r>", "It has a sauna."),
        line(run("Fee: 40 euros", BOLD)),
        line(run("Never dive.", BOLD)),
        line("Can I pause it?"),
        line("For a month."),
    ]
    assert outline("a.docx", word("".join(body))) == [
        ("GYM > Gold tier", "It has a sauna.\nFee: 40 euros\nNever dive."),
        ("GYM > Gold tier > Can I pause it?", "For a month."),
    ]


@pytest.mark.parametrize(
    "body",
    [
        line(run("Is tea free? ", BOLD), "On Mondays."),
        line("Is tea free?", "<w:r><w:br/></w:r>", "On Mondays."),
        line("Q: Is tea free? A: On Mondays."),
        line("Is tea free?", style='<w:numPr><w:numId w:val="1"/></w:numPr>') + line("On Mondays."),
    ],
    ids=["bold", "line break", "Q and A", "numbered"],
)
def test_a_question_heads_its_answer(body):
    [(title, text)] = outline("a.docx", word(body, numbering=numbering()))
    assert title.endswith("Is tea free?")
    assert text.removeprefix("A: ") == "On Mondays."


def test_large_type_makes_a_heading_and_its_fact_can_be_quoted():
    document = docx.Document()
    for text, size in [("Statement", 24), ("Balance $310.20", 16), ("Pay it by bank transfer within the month.", 11)]:
        document.add_paragraph().add_run(text).font.size = Pt(size)
    assert outline("a.docx", saved(document)) == [
        ("Statement > Balance $310.20", "Balance $310.20\nPay it by bank transfer within the month.")
    ]


def numbered(level, list_id=1):
    return f'<w:numPr><w:ilvl w:val="{level}"/><w:numId w:val="{list_id}"/></w:numPr>'


def numbering():
    levels = ""
    for level, (kind, text) in enumerate([("decimal", "%1."), ("decimal", "%1.%2"), ("lowerRoman", "%3.")]):
        levels += (
            f'<w:lvl w:ilvl="{level}"><w:start w:val="1"/><w:numFmt w:val="{kind}"/><w:lvlText w:val="{text}"/></w:lvl>'
        )
    lists = "".join(f'<w:num w:numId="{own}"><w:abstractNumId w:val="0"/></w:num>' for own in (1, 2))
    return f'<w:abstractNum w:abstractNumId="0">{levels}</w:abstractNum>{lists}'


def test_clauses_keep_their_automatic_numbers():
    clauses = [("Keys", 0, 1), ("Pets", 0, 2), ("Allowed:", 1, 2), ("cats", 2, 2), ("fish", 2, 2)]
    data = word("".join(line(text, style=numbered(*place)) for text, *place in clauses), numbering=numbering())
    assert quote("a.docx", data, "fish") == "2. Pets\n  2.1 Allowed:\n    ii. fish"


def test_headings_numbered_through_their_styles_count_by_level():
    styles = body = ""
    for level, text in enumerate(["Scope", "Sites"]):
        name = f'<w:name w:val="heading {level + 1}"/>'
        styles += f'<w:style w:type="paragraph" w:styleId="H{level}">{name}<w:pPr>{numbered(level)}</w:pPr></w:style>'
        body += line(text, style=f'<w:pStyle w:val="H{level}"/>')
    data = word(body + line("All three."), styles=styles, numbering=numbering())
    assert outline("a.docx", data) == [("1. Scope > 1.1 Sites", "All three.")]


@pytest.mark.parametrize(
    ("style", "expected"), [("Light Grid Accent 1", "- Desk: Loans; Lead: Ida"), (None, "- Desk: Lead\n- Loans: Ida")]
)
def test_two_columns_have_a_header_only_if_one_shows(style, expected):
    document = docx.Document()
    add_table(document, [["Desk", "Lead"], ["Loans", "Ida"]], style)
    assert text_of("a.docx", saved(document)) == expected


def test_merged_headers_bands_and_rows_in_controls_reach_each_row():
    document = docx.Document()
    table = add_table(document, [["Boat", "Hire", ""], ["", "Hour", "Day"], ["Motor", "", ""], ["Skiff", "$9", "$40"]])
    for first, last in [((0, 0), (1, 0)), ((0, 1), (0, 2)), ((2, 0), (2, 2))]:
        table.cell(*first).merge(table.cell(*last))
    control = parse_xml(f"<w:sdt {NAMESPACES}><w:sdtContent/></w:sdt>")
    control[0].append(table.rows[3]._tr)
    table._tbl.append(control)
    assert quote("a.docx", saved(document), "$40") == "Motor:\n- Boat: Skiff; Hire, Hour: $9; Hire, Day: $40"


def test_what_word_leaves_out_is_noted():
    contents = line(f'<w:hyperlink w:anchor="_Toc1">{run("Leave")}{run("4")}</w:hyperlink>')
    notes = []
    data = word(contents + line("Rest.", run("Not!", "<w:vanish/>")), header1=line("Draft"), comments=line("Why"))
    assert text_of("a.docx", data, notes) == "Rest."
    assert notes == [
        "page headers and footers are not read",
        "comments are not read",
        "the table of contents is left out",
        "struck or hidden text is left out",
    ]


def test_slides_have_their_own_titles_numbers_and_notes():
    deck, notes = pptx.Presentation(), []
    first, hidden = (deck.slides.add_slide(deck.slide_layouts[1]) for _ in range(2))
    for slide, title, text in [(first, "Parking", "Use gate B\nBikes go free"), (hidden, "Old", "Use gate A")]:
        slide.shapes.title.text, slide.placeholders[1].text = title, text
    first.shapes._spTree.append(first.shapes.title._element)
    first.notes_slide.notes_text_frame.text = "Gate B shuts at six."
    hidden._element.set("show", "0")
    area = deck.slides.add_slide(deck.slide_layouts[6]).shapes.add_textbox(0, 0, 9, 9).text_frame.paragraphs[0]
    area.text = "It covers 10"
    power = area.add_run()
    power.text = "4"
    power.font._element.set("baseline", "30000")
    assert [(s.title, s.place, render(pieces(s.blocks))) for s in read("talk.pptx", saved(deck), notes)] == [
        ("Parking", "slide 1", "- Use gate B\n- Bikes go free\nSpeaker's notes:\nGate B shuts at six."),
        ("talk", "slide 3", "It covers 10^4"),
    ]
    assert notes == ["hidden slides are left out"]


def workbook(*rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    return book


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([["Ask", "Reply"], ["Dogs?", "On a lead"]], "- Ask: Dogs?; Reply: On a lead"),
        ([["Firm", "Tarn"], ["Staff", 40], ["Town", "Ely"]], "- Firm: Tarn\n- Staff: 40\n- Town: Ely"),
        ([["Fees"], [], [None, "Item", "Fee"], [None, "Key", 5]], "Fees:\n- Item: Key; Fee: 5"),
        ([["Zone", "1 kg", "2 kg"], ["A", 4, 6]], "- Zone: A; 1 kg: 4; 2 kg: 6"),
        (
            [["Item", "Fee"], ["Key", 5], [], ["Map", 2], ["Pen", 1]],
            "- Item: Key; Fee: 5\n- Item: Map; Fee: 2\n- Item: Pen; Fee: 1",
        ),
        (
            [["Item", "Fee"], ["Key", 5], [], ["Room", "Seats"], ["Loft", 9]],
            "- Item: Key; Fee: 5\n- Room: Loft; Seats: 9",
        ),
    ],
)
def test_sheets_as_people_lay_them_out(rows, expected):
    assert text_of("a.xlsx", saved(workbook(*rows))) == expected


def test_a_workbook_keeps_formats_and_notes_what_it_leaves_out():
    power = CellRichText("10", TextBlock(InlineFont(vertAlign="superscript"), "3"))
    book, notes = workbook(["Item", "Tax", "Was", "Count", "Sum"], ["Tea", 0.15, 9, power, "=1+1"]), []
    book.active.title = "Rates"
    book.active["B2"].number_format = "0%"
    book.active["C2"].font = Font(strike=True)
    book.create_sheet("Help").append(["Ask Jo."])
    book.create_sheet("Pay").sheet_state = "hidden"
    assert outline("a.xlsx", saved(book), notes) == [
        ("Rates", "- Item: Tea; Tax: 15%; Count: 10^3"),
        ("Help", "- Ask Jo."),
    ]
    assert {note.split()[0] for note in notes} == {"hidden", "formulas", "struck"}


def open_document(kind, body, styles=""):
    names = {name: name for name in ("office", "text", "table", "style", "presentation")} | {"draw": "drawing"}
    declared = " ".join(
        f'xmlns:{key}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"' for key, name in names.items()
    )
    content = f"<office:automatic-styles>{styles}</office:automatic-styles>"
    content += f"<office:body><office:{kind}>{body}</office:{kind}></office:body>"
    content = f"<office:document-content {declared}>{content}</office:document-content>"
    return zipped({"mimetype": f"application/vnd.oasis.opendocument.{kind}", "content.xml": content})


def test_open_document_text_has_no_hidden_text_or_comments():
    styles = ""
    for name, setting in [("up", 'style:text-position="super 58%"'), ("off", 'text:display="none"')]:
        styles += (
            f'<style:style style:name="{name}" style:family="text"><style:text-properties {setting}/></style:style>'
        )
    body = """<text:h>Dose</text:h><text:p>Take 10<text:span text:style-name="up">3</text:span>
    <text:span text:style-name="off">or more</text:span><office:annotation><text:p>Sure?</text:p></office:annotation>
    units.</text:p>"""
    assert outline("a.odt", open_document("text", body, styles)) == [("Dose", "Take 10^3 units.")]


def test_open_document_sheets_have_no_hidden_cells():
    body = '<table:table-column table:number-columns-repeated="2"/><table:table-column table:visibility="collapse"/>'
    for state, values in [("visible", "Item Fee Cost"), ("visible", "Key 5 1"), ("collapse", "Map 2 1")]:
        cells = "".join(f"<table:table-cell><text:p>{value}</text:p></table:table-cell>" for value in values.split())
        body += f'<table:table-row table:visibility="{state}">{cells}</table:table-row>'
    data = open_document("spreadsheet", f"<table:table>{body}</table:table>")
    assert text_of("a.ods", data) == "- Item: Key; Fee: 5"


def test_open_document_slides_are_numbered():
    page = "<draw:page><draw:frame><draw:text-box><text:p>{}</text:p></draw:text-box></draw:frame></draw:page>"
    data = open_document("presentation", page.format("Hello.") + page.format("Bye."))
    assert [section.place for section in read("a.odp", data, [])] == ["slide 1", "slide 2"]


RTF = rb"{\rtf1\ansi {\b Dose}\par Take {\i 5}\i0  of 10{\super 3} from C:\\v{\v  or more}, caf\'e9.\par}"


@pytest.mark.parametrize("name", ["a.rtf", "a.doc"])
def test_rtf_is_read_whatever_its_extension(name):
    assert outline(name, RTF) == [("Dose", r"Take 5 of 10^3 from C:\v, café.")]


def book(chapter, **more):
    package = """<package><metadata><title>Birds</title></metadata><spine><itemref idref="c"/></spine>
    <manifest><item id="c" href="c.xhtml" media-type="application/xhtml+xml"/></manifest></package>"""
    container = '<container><rootfiles><rootfile full-path="book.opf"/></rootfiles></container>'
    parts = {"mimetype": "application/epub+zip", "META-INF/container.xml": container, "book.opf": package}
    return zipped(parts | {"c.xhtml": chapter} | more)


def test_a_book_has_chapters_and_no_contents_page():
    chapter = """<!DOCTYPE html PUBLIC "-//W3C//DTD XHTML 1.1//EN" "xhtml11.dtd"><html><body><nav><p>Owls 1</p></nav>
    <h2>Owls</h2><p>About 10<sup>4</sup>&nbsp;<i>nest</i> here&mdash;yearly.</p><p hidden="">No.</p>
    <table><tr><th>Owl</th><th>Call</th></tr><tr><td>Barn</td><td>Shriek</td></tr></table></body></html>"""
    assert outline("a.epub", book(chapter)) == [
        ("Birds > Owls", "About 10^4 nest here—yearly.\n- Owl: Barn; Call: Shriek")
    ]


def test_a_style_sheet_can_raise_a_books_text():
    head = '<head><link rel="stylesheet" href="a.css"/></head>'
    chapter = f'<html>{head}<body><p>Up <span class="b">to</span> 10<span class="a">4</span>.</p></body></html>'
    css = ".a { vertical-align: super } .b { font-style: italic }"
    assert text_of("a.epub", book(chapter, **{"a.css": css})) == "Up to 10^4."


def test_mail_is_read_from_its_html_and_attachments_are_noted():
    message, notes = EmailMessage(), []
    message["Subject"], message["From"] = "Café hours", "Zoë <zoe@example.org>"
    message.set_content("View this in a browser.")
    message.add_alternative("<p>We shut at <s>5</s> 6.</p>", subtype="html", charset="latin-1")
    message.add_attachment(b"x", "application", "pdf", filename="menu.pdf")
    assert outline("a.eml", bytes(message), notes) == [
        ("Café hours", "We shut at 6."),
        ("Café hours", "- From: Zoë <zoe@example.org>"),
    ]
    assert "an attachment is not read: menu.pdf" in notes


@pytest.mark.parametrize(
    ("headers", "body", "expected"),
    [
        ("To: a@", "Café at 8.", "Café at 8."),
        ("Content-Type: text/plain; charset=unknown-8bit", "Café at 8.", "Café at 8."),
        ("Content-Type: text/plain; format=flowed", "See \r\nAnn.\r\n> Who has \r\n> It?", "See Ann.\nWho has It?"),
        ("Content-Type: message/rfc822", "Subject: Old\r\n\r\nIt is paid.", "It is paid."),
        ("Content-Type: multipart/mixed; boundary=lost", "It is paid.", "It is paid."),
    ],
)
def test_mail_as_programs_write_it(headers, body, expected):
    assert outline("a.eml", f"{headers}\r\n\r\n{body}".encode())[0][1] == expected


def locked_office_file():
    """The smallest compound file that has the stream in which Office keeps an encrypted document."""
    end, free = b"\xfe\xff\xff\xff", b"\xff" * 4

    def entry(name, kind, child):
        encoded = f"{name}\0".encode("utf-16-le")
        links = bytes([len(encoded), 0, kind, 1]) + free + free + child
        return (encoded.ljust(64, b"\0") + links).ljust(116, b"\0") + (end + bytes(8))

    header = bytes.fromhex("d0cf11e0a1b11ae1" + "00" * 16 + "3e000300feff09000600" + "00" * 10 + "0100000001000000")
    header += bytes(4) + b"\0\x10\0\0" + end + bytes(4) + end + bytes(8)
    entries = entry("Root Entry", 5, b"\1\0\0\0") + entry("EncryptedPackage", 2, free)
    unused = bytes(68) + free * 3 + bytes(48)
    return header.ljust(512, b"\xff") + (b"\xfd\xff\xff\xff" + end).ljust(512, b"\xff") + entries + unused * 2


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a.docx", b"PK cut", "broken"),
        ("a.docx", locked_office_file(), "encrypted"),
        ("a.xlsx", locked_office_file(), "encrypted"),
        ("a.epub", book("\1\2", **{"META-INF/encryption.xml": "<encryption/>"}), "encrypted"),
        ("a.eml", b"Content-Type: application/pkcs7-mime\n\nAAAA", "encrypted"),
        ("a.eml", b"Dear Ann,\n\nHello.", "headers"),
        ("a.xls", b"<html><table>", "not what its extension says"),
        ("a.docx", b"%PDF-1.4", "not what its extension says"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unreadable_file_names_its_reason(name, data, cause):
    with pytest.raises(KgBartError, match=cause):
        outline(name, data)


def test_an_archive_may_unpack_only_so_far(monkeypatch):
    monkeypatch.setattr(archive, "LARGEST_UNPACKED", 1000)
    with pytest.raises(KgBartError, match="unpacks to more than"):
        outline("a.docx", word(line("a" * 1000)))


STYLES = st.sampled_from(["", BOLD, RAISED, "<w:i/>", '<w:sz w:val="40"/>'])
RUNS = st.builds(run, st.sampled_from(["Kept ", "☐", "☒ ", "?", ":", ". ", "$5", " "]), STYLES)
RUNS |= st.sampled_from(["<w:r><w:br/></w:r>", run("Secret", "<w:vanish/>"), run("Secret", "<w:strike/>")])
LINES = st.builds(
    lambda runs, style: line(*runs, style=style),
    st.lists(RUNS, max_size=6),
    st.sampled_from(["", "", numbered(0), numbered(2), '<w:outlineLvl w:val="0"/>']),
)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(LINES | LINES.map("<w:tbl><w:tr><w:tc>{}</w:tc></w:tr></w:tbl>".format), max_size=5))
def test_any_word_file_keeps_what_shows_and_nothing_hidden(lines):
    body = "".join(lines)
    found = str(outline("a.docx", word(body, numbering=numbering())))
    assert found.count("Kept") >= body.count("Kept")
    assert "Secret" not in found


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(st.sampled_from([
    "From: ", "Subject: ", "Date: ", "Content-Type: ", "Content-Disposition: ", "text/html", "message/rfc822",
    "multipart/alternative; boundary=b", "; charset=", "\n--b\n", "=?utf-8?q?", "?=", "\n", "\n\n", *'<@":;(é>a*=',
])))  # fmt: skip
def test_any_mail_reads_or_gets_a_named_reason(parts):
    try:
        outline("a.eml", "".join(["To: a\n", *parts]).encode())
    except KgBartError as error:
        assert "it is broken" not in str(error)
