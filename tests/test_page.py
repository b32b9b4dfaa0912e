"""The chat page in Chromium and Firefox, on the real server."""

import contextlib
import copy

import pytest
from selenium.webdriver.common.keys import Keys

from kg_bart_agent.assistant.assistant import Assistant
from kg_bart_agent.documents import readers
from kg_bart_agent.documents.indexing import SAMPLE, index
from kg_bart_agent.documents.schema import Version
from kg_bart_agent.documents.store import KnowledgeBase
from tests import browsing
from tests.browsing import PHONE, Page, proxying
from tests.serving import call, serving

LEAVE = "How many days of annual leave do employees get?"
HANDBOOK = """# Annual leave

Employees get 25 days of annual leave a year. The office plants are watered on Fridays.

# Connecting to the VPN

To connect to the VPN:

1. Install the client.
2. Sign in with your badge.
   - Visitors borrow one.

```
vpn connect --site <main>

vpn status
```

| City | Gateway |
|---|---|
| Oslo | north |
| Rome | south |
"""


@pytest.fixture(scope="module", params=[browsing.chromium, browsing.firefox])
def page(request):
    with request.param() as driver:
        yield Page(driver)


@contextlib.contextmanager
def serving_base(shipped, base, api_key=None):
    chat = copy.copy(shipped)  # shares the loaded models
    chat.assistant, chat.uses_sample = Assistant(base.path, shipped.assistant.models), False
    with serving(chat, api_key) as running:
        yield running


@pytest.fixture
def base(tmp_path):
    return KnowledgeBase(tmp_path / "base.db", create=True)


@pytest.fixture
def server(shipped, base, tmp_path):
    index(base, [write(tmp_path / "docs/handbook.md", HANDBOOK).parent])
    with serving_base(shipped, base) as running:
        yield running


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


def names(base):
    return sorted(document.name for document in base.documents())


def test_a_newcomer_is_told_what_to_ask_and_that_the_sample_is_temporary(page, shipped):
    with serving(shipped) as sample:
        page.open(sample.url)
        welcome = page.see("#welcome", "12 documents").text
        assert "Uploads are temporary" in welcome and ".pdf" in welcome
        page.click(".questions button")
        page.see(".quotation .source", "sample/")
        assert "12 documents" in page.ask("what can I ask?").text


def test_an_empty_base_learns_from_an_upload_whose_text_stays_text(page, shipped, base, tmp_path):
    with serving_base(shipped, base) as empty:
        page.open(empty.url, PHONE)
        page.see("#welcome", "No documents yet")
        fact = "Mira Holt runs the harbour cafe <img src=x onerror=alert(1)> **daily**."
        page.upload(write(tmp_path / "cafe #1 & 100%.txt", fact))
        page.see("#uploads .added", "uploads/cafe #1 & 100%.txt")
        page.press("Back to chat")
        assert fact in page.ask("who runs the <b>harbour</b> cafe?").text
        page.click("summary")
        page.see("details li", "Mira Holt")
        assert page.texts("img, .user b") == []
        assert page.run("return document.documentElement.scrollWidth") <= PHONE[0]
        loaded = page.run("return performance.getEntriesByType('resource').map(({ name }) => name)")
        assert all(url.startswith(empty.url) for url in loaded)


def test_a_citation_opens_its_section_until_the_document_changes(page, server):
    page.open(server.url)
    page.ask(LEAVE)
    page.click(".quotation .source", "Annual leave")
    page.see("#section mark", "25 days")
    page.see("#section", "watered on Fridays")
    page.press("Close")
    call(server, "DELETE", "/v1/documents/handbook.md")
    page.click(".quotation .source", "Annual leave")
    assert "25 days" in page.see("#section", "changed or been removed").text


def test_steps_tables_and_code_are_shown_as_such(page, server):
    page.open(server.url)
    page.ask("How do I connect to the VPN?")
    page.click(".source", "VPN")
    page.see("#section ol ul", "Visitors borrow one.")
    assert page.texts("#section .number") == ["1.", "2."]
    assert page.texts("#section :is(th, td)") == ["City", "Gateway", "Oslo", "north", "Rome", "south"]
    page.click("#section .copy")
    page.see("#section .copy", "Copied")
    page.press("Close")
    page.see("#message").send_keys(Keys.CONTROL, "v")
    assert page.see("#message").get_property("value") == "vpn connect --site <main>\n\nvpn status"


def test_evidence_is_marked_across_gaps_and_no_text_is_lost(page, server):
    page.open(server.url)
    script = """return (async ([section, quotation]) => {
        const [{ render }, { findEvidence }] = await Promise.all([import("/render.js"), import("/evidence.js")]);
        document.querySelector("#log").replaceChildren(...render(section, findEvidence(section, quotation)));
    })(arguments)"""
    section = (
        "One. Two. Three.\n- Tea towels\n- Tea\n(b) Pay.\n- A: 1; C: 3\n- A: 4; B: 5; x; C: 6\n````\n```\n- y\n````"
    )
    page.run(script, section, "One. Three.\n- Tea\n- A: 1; C: 3")
    assert page.texts("#log mark") == ["One.", "Three.", "Tea", "1", "3"]
    assert page.texts("#log li:has(mark)") == ["Tea"]
    assert page.texts("#log :is(th, td)") == ["A", "B", "C", "1", "", "3", "4", "5; x", "6"]
    assert page.texts("#log :is(ol, code)") == ["(b) Pay.", "```\n- y"]


def test_a_refusal_offers_the_nearest_sections_unmarked(page, server):
    page.open(server.url)
    reply = page.ask("What is the boiling point of mercury?").text
    assert "don't know" in reply and "Not an answer" in reply
    page.click(".nearest .source", "Annual leave")
    page.see("#section", "25 days")
    assert page.texts("mark, .quotation") == []


def test_the_key_the_chat_and_the_draft_survive_a_reload(page, shipped, base):
    index(base, [SAMPLE / "moon.md"])
    with serving_base(shipped, base, "open-sesame") as locked:
        page.open(locked.url)
        for wrong in ("nonsense", "open\u2013sesame"):
            page.see("#key").clear()
            page.see("#key").send_keys(wrong, Keys.ENTER)
            page.see("#key-problem", "That key is wrong")
        page.see("#key").clear()
        page.see("#key").send_keys("open-sesame", Keys.ENTER)
        page.see("#welcome", "1 document")
        page.ask("how far away is the moon")
        page.see("#message").send_keys("how did it form?")
        page.driver.refresh()
        page.see(".reply", "384,400")
        assert "4.5 billion" in page.ask("").text
        page.see("#message").send_keys("a draft")
        page.press("New chat")
        assert page.texts(".turn") == []
        assert page.stored() == r'[{"kg-bart.key":"\"open-sesame\""},{},""]'
        page.press("Forget key")
        page.see("#key")
        assert page.stored() == '[{},{},""]'


def test_a_failed_message_stays_with_a_retry(page, server):
    with proxying(server) as proxy:
        page.open(proxy.url, (360, 400))
        page.ask("What is the boiling point of mercury?")
        proxy.broken.add("POST")
        page.send(LEAVE)
        assert page.is_on_screen(page.see(".turn .error", "The server is not answering"))
        page.driver.refresh()
        proxy.broken.clear()
        proxy.gate.clear()
        page.press("Retry")
        assert page.is_on_screen(page.see(".pending"))
        page.driver.refresh()
        page.see(".turn .error", "reloaded before the reply came")
        proxy.gate.set()
        page.press("Retry")
        assert page.is_on_screen(page.see(".quotation", "25 days"))
        assert page.texts(".user").count(LEAVE) == 1
        proxy.gate.clear()
        page.send(LEAVE)
        page.press("New chat")
        proxy.gate.set()
        page.ask("thanks")
        assert page.texts(".user") == ["thanks"] and "25 days" not in page.stored()


def test_an_upload_asks_before_it_replaces_and_an_empty_one_is_refused(page, server, base, tmp_path):
    page.open(server.url)
    edited = write(tmp_path / "handbook.md", HANDBOOK.replace("25", "28"))
    for choice, outcome in [("Skip", ".skipped"), ("Replace", ".replaced")]:
        page.upload(edited)
        page.see("#question", "already include handbook.md")
        page.press(choice)
        page.see(f"#uploads {outcome}")
    page.upload(write(tmp_path / "empty/handbook.md", ""))
    page.press("Replace")
    refusal = page.see("#uploads .failed", "no text")
    assert refusal.value_of_css_property("color") != page.see("#uploads .replaced").value_of_css_property("color")
    assert names(base) == ["handbook.md"]
    assert "28 days" in page.ask(LEAVE).text
    page.upload(write(tmp_path / "other/handbook.md", "Bees make honey."))
    page.press("Keep both")
    page.see("#documents", "handbook (2).md")
    assert names(base) == ["handbook.md", "uploads/handbook (2).md"]


def test_uploads_show_progress_and_failures_can_be_seen_on_a_phone(page, server, base, tmp_path):
    with proxying(server) as proxy:
        page.open(proxy.url, PHONE)
        proxy.gate.clear()
        proxy.broken.update({"PUT", "DELETE"})
        page.upload(write(tmp_path / "bees.txt", "Bees make honey."))
        assert page.is_on_screen(page.see("#uploads progress"))
        proxy.gate.set()
        assert page.is_on_screen(page.see("#uploads .failed", "502"))
        page.click("[aria-label='Remove handbook.md']")
        page.click("#question button", "Remove")
        assert page.is_on_screen(page.see(".error", "handbook.md was not removed"))
        proxy.broken.clear()
        page.press("Retry")
        page.see("#documents", "bees.txt")
        page.click("[aria-label='Remove handbook.md']")
        page.click("#question button", "Remove")
        page.see(".success", "Removed handbook.md")
        assert names(base) == ["uploads/bees.txt"]


def test_a_dropped_folder_is_added_with_its_subfolders(page, server, base, tmp_path):
    if page.driver.name == "firefox":
        pytest.skip("Firefox's driver cannot drop a folder")
    for name in ("a.md", "deep/b.txt", ".git/c.txt", *(f"{number}.bin" for number in range(120))):
        write(tmp_path / "team" / name, "Bees make honey.")
    page.open(server.url)
    page.see("#welcome", "1 document")
    data = {"items": [], "files": [str(tmp_path / "team")], "dragOperationsMask": 1}
    for kind in ("dragEnter", "dragOver", "drop"):
        page.driver.execute_cdp_cmd("Input.dispatchDragEvent", {"type": kind, "x": 200, "y": 200, "data": data})
    page.see("#batch-status", "120 in other formats left out, 2 added")
    assert names(base) == ["handbook.md", "uploads/team/a.md", "uploads/team/deep/b.txt"]


@pytest.fixture(scope="module")
def large_base(tmp_path_factory):
    base = KnowledgeBase(tmp_path_factory.mktemp("large") / "base.db", create=True)
    sections = list(readers.read("note.txt", b"A fact.", []))
    base.put(Version(f"notes/{number:04}.txt", b"", sections) for number in range(5000))
    return base


@pytest.mark.filterwarnings("ignore:Part of the base has no vectors")
def test_five_thousand_documents_are_paged_and_searched(page, shipped, large_base):
    with serving_base(shipped, large_base) as large:
        page.open(large.url)
        page.see("#shown", "Showing 100 of 5,000")
        page.press("Show more")
        assert len(page.texts("#documents li")) == 200
        page.see("#filter").send_keys("NOTES 4999")
        assert page.texts("#documents li") == ["notes/4999.txt1 passageRemove"]


def test_axe_finds_nothing_in_light_or_dark(page, server, tmp_path):
    page.open(server.url)
    page.see("#welcome", "1 document")
    for message in ("What can I ask?", "What is the boiling point of mercury?", "How do I connect to the VPN?"):
        page.ask(message)
    page.upload(write(tmp_path / "bees.txt", "Bees make honey."), write(tmp_path / "empty.txt", ""))
    page.see("#batch-status", "1 added, 1 failed")
    assert page.violations() == []
    page.resize(PHONE)
    page.press("Back to chat")
    page.click(".source", "VPN")
    page.see("#section table")
    assert page.violations() == []
