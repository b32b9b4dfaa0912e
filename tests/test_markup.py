"""Markdown, MDX, HTML and reStructuredText. The samples are model-written."""

import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kg_bart_agent.documents.markup import read_html, read_markdown, read_rst
from kg_bart_agent.documents.pieces import pieces, render
from kg_bart_agent.documents.windows import with_leads


def shown(read, text, notes=None):
    """Each section as its headings in brackets, and its text."""
    sections = read(text, "file", [] if notes is None else notes)
    return "\n".join(f"[{section.place}] {render(pieces(section.blocks))}" for section in sections)


def quoted(read, text, word):
    """What a reply shows for the piece that holds this word."""
    for section in read(text, "file", []):
        found = pieces(section.blocks)
        for piece in found:
            if word in piece.text:
                return f"[{section.place}] {render(with_leads([piece.position], found))}"
    return ""


@pytest.mark.parametrize(
    "source",
    [
        '!!! tip "In winter"\n    Drain the pipe.',
        '??? tip "In winter"\n\n    Drain the pipe.',
        '=== "In winter"\n\n    Drain the pipe.',
        ":::tip[In winter]\nDrain the pipe.\n:::",
        "::: tip In winter\nDrain the pipe.\n:::",
        '::: {.callout-tip title="In winter"}\nDrain the pipe.\n:::',
        "/// tip | In winter\nDrain the pipe.\n///",
        "```{admonition} In winter\n:class: tip\nDrain the pipe.\n```",
        "```{eval-rst}\n.. admonition:: In winter\n\n   Drain the pipe.\n```",
        "> [!tip]- In winter\n> Drain the pipe.",
        "> **In winter**\n> Drain the pipe.",
        '{% alert "In winter" %}\n    Drain the pipe.\n{% endalert %}',
        '{{< alert title="In winter" >}}\nDrain the pipe.\n{{< /alert >}}',
        '<Tabs>\n  <Tab label="In winter">\n    Drain the pipe.\n  </Tab>\n</Tabs>',
        "<details>\n<summary>In winter</summary>\n\nDrain the pipe.\n\n</details>",
        "In winter\n: Drain the pipe.",
    ],
)
def test_a_box_leads_its_content_and_nothing_after_it(source):
    text = f"{source}\n\nOil the hinge."
    assert quoted(read_markdown, text, "Drain") == "[] In winter:\nDrain the pipe."
    assert quoted(read_markdown, text, "Oil") == "[] Oil the hinge."


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("Run:\n\n```\necho {{ a }} {% b %}\n:::\n```", "[] Run:\n```\necho {{ a }} {% b %}\n:::\n```"),
        ("3. Stop.\n\n   ```\n   halt\n   ```\n4. Go.\n   - Slowly", "[] 3. Stop.\n```\nhalt\n```\n4. Go.\n  - Slowly"),
        ("- [x] Paid\n- [ ] Sent", "[] - [x] Paid\n- [ ] Sent"),
        ("It costs $7[^1] now\n\n[^1]: Before tax.", "[] It costs $7 (Before tax.) now"),
        ("It costs ~~$9~~ $7.", "[] It costs $7."),
        ("| A | B |\n|--|--|\n| 1 | `x|y` | |\n| 2 | z", "[] - A: 1; B: x|y\n- A: 2; B: z"),
        ("---\ntitle: 'Tea: how'\n---\n## Water\nBoil it.", "[Tea: how > Water] Boil it."),
        ('+++\ntitle = "Tea"\n+++\n# Tea\nBoil {{ page.title }}.', "[Tea] Boil Tea."),
        ("---\nNo fields here.\n\n---\nText.", "[] No fields here.\nText."),
        ("See [a]({% link x.md %}), [b][c] and `{{ d }}`.\n\n[c]: {% link y.md %}", "[] See a, b and {{ d }}."),
        ("{% if a %}5{% else %}6{% endif %} days\n{: .big }", "[] 5 / 6 days"),
        ("{% comment %}\nDraft.\n{% endcomment %}\n\n%%\nDraft.\n\n%%\n\nFinal. {/* Draft. */}", "[] Final."),
        (
            "import {\n  A\n} from 'a';\n\nUse <B>one</B> List<String> for <name>.",
            "[] Use one List<String> for <name>.",
        ),
        ("(top)=\nCall {func}`~a.b.run` or {ref}`this <x>`.", "[] Call run or this."),
        ("Ask [[Staff/Ida Holm|Ida]] about ==[[Bees]]==. ![[hive.png]]", "[] Ask Ida about Bees."),
        ("# Gym\n- [Fees](#fees)\n\nSee:\n- [Map](map.md)", "[Gym] See:\n- Map"),
        ("# Gym\n**Day**\n\n$5\n\n**Year**\nOnly $90", "[Gym > Day] $5\n[Gym > Year] Only $90"),
        ("**Never run.**\n\n**Ice** is slippery.", "[] Never run.\nIce is slippery."),
    ],
)
def test_markdown(source, expected):
    assert shown(read_markdown, source) == expected


@pytest.mark.parametrize(
    ("read", "source"),
    [
        (read_markdown, "**Is it hot?** No.\n\n**Is it wet?** Very."),
        (read_markdown, "**Is it hot?**\nNo.\n**Is it wet?**\nVery."),
        (read_markdown, "Is it hot?\n\nNo.\n\nIs it wet?\n\nVery."),
        (read_markdown, "Q: Is it hot?\nA: No.\nQ: Is it wet?\nA: Very."),
        (read_markdown, "- Is it hot?\n  - No.\n- Is it wet?\n  - Very."),
        (read_html, "<p>Is it hot?<br>No.<br>Is it wet?<br>Very.</p>"),
        (read_html, "<dl><dt>Is it hot?<dd>No.<dt>Is it wet?<dd hidden>Very.</dl>"),
        (read_html, "<button>Is it hot?</button><p hidden>No.</p><button>Is it wet?</button><p hidden>Very.</p>"),
        (read_rst, "Is it hot?\n  No.\n\nIs it wet?\n  Very."),
    ],
)
def test_an_answer_comes_with_its_own_question(read, source):
    reply = quoted(read, source, "Very")
    assert "Is it wet?" in reply
    assert "hot" not in reply


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("<title>Tea | Shop</title><h1>Tea</h1>Hot.", "[Tea] Hot."),
        ("<style>.was{text-decoration: line-through}</style><p><i class=was>$9</i> $7", "[] $7"),
        ("<p>$4<sup>50</sup> for 10<sup>3</sup> on the 2<sup>nd</sup>", "[] $4.50 for 10^3 on the 2nd"),
        ("<p>$25<sup><a href=#n>1</a></sup><ol><li id=n>Net. <a href=#r>↩</a></ol>", "[] $25 (Net.)"),
        ("<ul><li><a href=/>Home</a></ul><h1>Cast</h1><div><ul><li><a href=/i>Ida</a></ul></div>", "[Cast] - Ida"),
        ("<div class=menu>Soup of the day</div><div class=cookie-banner>We track you.</div>", "[] Soup of the day"),
        ("<ol type=i start=4><li>Pay<li value=9>Go</ol>", "[] iv. Pay\nix. Go"),
        ("<p><b>Day</b><br>$5<br><b>Year</b><br>$90", "[Day] $5\n[Year] $90"),
        ("<div class=admonition><p class=admonition-title>Indoors</p><p>No fires.</div>", "[] Indoors:\nNo fires."),
        ("<pre>if a:<br>  b</pre><button>Copy</button>", "[] ```\nif a:\n  b\n```"),
        (
            "<table><tr><th rowspan=2>Bed<th colspan=2>Rate<tr><th>May<th>June<tr><td>Twin<td>8<td>9</table>",
            "[] - Bed: Twin; Rate, May: 8; Rate, June: 9",
        ),
    ],
)
def test_html(source, expected):
    assert shown(read_html, source) == expected


def test_hidden_text_is_left_out_with_a_note():
    notes = []
    assert shown(read_html, "<p>Open.</p><p style='display: none'>Secret.</p>", notes) == "[] Open."
    assert notes == ["left out hidden text"]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("Tea\n===\n\nPot\n---\n\nUse ``a`` and :py:func:`~x.brew`.", "[Tea > Pot] Use a and brew."),
        ("Run::\n\n  brew\n\n.. toctree::\n\n   intro", "[] Run:\n```\nbrew\n```"),
        (".. code-block:: sh\n   :caption: Linux\n\n   brew", "[] Linux:\n```\nbrew\n```"),
        (".. warning:: Hot.\n\n.. versionadded:: 2.0\n   Lids.", "[] Warning:\nHot.\nAdded in version 2.0:\nLids."),
        (".. function:: brew(cups)\n\n   Makes tea.", "[] brew(cups):\nMakes tea."),
        ("#. Boil |it| [#]_\n#. Pour\n\n.. |it| replace:: water\n.. [#] Fresh.", "[] 1. Boil water (Fresh.)\n2. Pour"),
        ("=== ===\nTea Min\n=== ===\nRed 5\n=== ===", "[] - Tea: Red; Min: 5"),
    ],
)
def test_rst(source, expected):
    assert shown(read_rst, source) == expected


def test_rst_opens_no_other_file(tmp_path):
    other = tmp_path / "other.txt"
    other.write_text("private")
    notes = []
    source = f".. include:: {other}\n\n.. raw:: html\n   :file: {other}\n\n.. csv-table::\n   :file: {other}\n\nOwn."
    assert shown(read_rst, source, notes) == "[] Own."
    assert notes


@pytest.mark.parametrize("tag", ["<b>", "<div class=menu>", "<ul><li>"])
def test_unclosed_tags_lose_no_text(tag):
    assert shown(read_html, f"{tag}word " * 600).count("word") == 600


@pytest.mark.parametrize("unit", ["--a: b\n", "{% a ", "{{< a ", '<A b="', ":::a\n", "[[", "`", "<dt>a<dd>b"])
def test_repeated_openers_are_read_quickly(unit):
    start = time.process_time()
    read_markdown("---\n" + unit * 5000, "file", [])
    assert time.process_time() - start < 2


FRAGMENTS = [
    *["\n", "\n\n", "    ", "a", "Why?", "**", "`", "```", "```{note}", ":::", "!!! tip", "> ", "[!tip]", "- ", "1. "],
    *["# ", "---", ": ", "[^1]", "[[", "]]", "{{", "}}", "%%", "{% a %}", "{% enda %}", "<A>", "</A>", "|", "|-|"],
    *["<div>", "</div>", "<table>", "<td>", "<li>", "<ol>", "<dl>", "<dt>", "<sup>", "<a href=#a>", "<p id=a>"],
    *[".. ", ".. tip:: ", ".. csv-table::", "::", ":a:`b`", "===", "[#]_", "<br>", "<pre>", "\0", '"'],
]


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(FRAGMENTS), max_size=30).map("".join))
def test_any_markup_is_read_and_keeps_the_prose_before_it(source):
    for read in (read_markdown, read_html, read_rst):
        assert "Kept" in shown(read, f"Kept.\n\n{source}")


def test_a_long_bold_question_is_no_parent_of_the_next():
    page = "<p><b>The pump stopped working. Can you mend it?</b><p>No.<p><b>Is it loud?</b><p>Yes."
    assert [section.above for section in read_html(page, "faq", [])] == ["", ""]
