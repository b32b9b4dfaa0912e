"""How the passes before anydoc speak to the step after it. The characters are ones that Unicode never assigns.

Two more signals use anydoc's own styles, so that it resolves their inheritance for us: hidden text is
rewritten as struck, and a superscript as italic, once the real italics are removed.
"""

SLIDE = "\ufdd0"  # a line of its own, at the start of each slide
HIDDEN_SLIDE = "\ufdd2"  # in its place, on a slide that the show skips
TITLE = "\ufdd1"  # in the document's title, which anydoc ranks with the first level of headings
ITALIC_IS_RAISED = ("docx", "pptx", "odt", "ods", "odp", "rtf", "epub")
TICKED, UNTICKED = "☒", "☐"
HIDDEN_NOTE = "struck or hidden text is left out"


def raised(text: str) -> str:
    """A superscript as plain text: 10 to the 6 must not read as 106, but 1st stays 1st."""
    if text.strip() in ("st", "nd", "rd", "th") or not any(map(str.isalnum, text)):
        return text
    return "^" + text.lstrip()


def note(notes: list[str], text: str) -> None:
    if text not in notes:
        notes.append(text)
