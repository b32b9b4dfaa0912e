"""What anydoc would lose or misread in an RTF file, rewritten in its control words."""

import re

from kg_bart_agent.documents.office.marks import note

# An escaped backslash is matched too, so that the letters after it are not taken for a control word.
_CONTROL = re.compile(rb"\\\\|\\(i|v|deleted|super|sub|nosupersub)(\d*)(?![a-zA-Z\d])")
_MARGIN = re.compile(rb"\{\\(?:header|footer)[lrf]?\b")


def mend(data: bytes, notes: list[str]) -> bytes:
    if _MARGIN.search(data):
        note(notes, "page headers and footers are not read")
    return _CONTROL.sub(_restyle, data)


def _restyle(control: re.Match[bytes]) -> bytes:
    """Hidden becomes struck, and raised becomes italic."""
    word, value = control.groups()
    if word is None:
        return control[0]
    if word in (b"v", b"deleted"):
        return rb"\strike" + value
    if word == b"i":
        return rb"\ul0"  # a word that changes nothing here, as the space after it must stay a delimiter
    return rb"\i" + value if word == b"super" else rb"\i0"
