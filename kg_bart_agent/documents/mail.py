"""An e-mail message: its body under its subject, and who sent it when."""

import email
import email.policy
from email.message import MIMEPart
from typing import cast

from kg_bart_agent.documents.blocks import Section, clean
from kg_bart_agent.documents.readers import decode
from kg_bart_agent.documents.tables import row
from kg_bart_agent.errors import KgBartError

_HEADERS = ("From", "To", "Cc", "Date")
_LONGEST_HEADER = 2000  # characters; the standard library takes quadratic time over longer ones


class _Policy(email.policy.EmailPolicy):
    def header_fetch_parse(self, name: str, value: str) -> str:
        return super().header_fetch_parse(name, value[:_LONGEST_HEADER])


def read_mail(data: bytes, name: str, notes: list[str]) -> list[Section]:
    message = email.message_from_bytes(data.removeprefix(b"\xef\xbb\xbf").lstrip(), policy=_Policy())
    if not any(header in message for header in (*_HEADERS, "Subject", "Content-Type")):
        raise KgBartError("it has none of an e-mail's headers")
    return _sections(cast(MIMEPart, message), name, notes)


def _sections(message: MIMEPart, name: str, notes: list[str]) -> list[Section]:
    if message.get_content_subtype() in ("encrypted", "pkcs7-mime", "x-pkcs7-mime"):
        raise KgBartError("it is encrypted, or wrapped in a signature; save it as plain e-mail")
    subject = clean(_header(message, "Subject")) or name
    sections = []
    for part in _parts(message):
        if part.get_content_type() == "message/rfc822":  # forwarded
            sections += _sections(part.get_content(), subject, notes)
        elif _is_body(part):
            sections += _body(part, subject, notes)
        else:
            notes.append(f"an attachment is not read: {clean(part.get_filename() or part.get_content_type())}")
    envelope = row((header, clean(_header(message, header))) for header in _HEADERS)
    if sections and envelope.text:
        sections.append(Section(subject, place="headers", blocks=[envelope]))
    return sections


def _header(message: MIMEPart, name: str) -> str:
    try:
        return str(message.get(name, ""))
    except (AttributeError, IndexError, TypeError, ValueError):  # the parser fails on some malformed addresses
        return next(value for key, value in message.raw_items() if key.lower() == name.lower())


def _parts(message: MIMEPart) -> list[MIMEPart]:
    """Of alternatives, the HTML: it keeps tables and struck text apart, and the plain one may be a stub."""
    if message.get_content_maintype() != "multipart" or not message.is_multipart():
        return [message]
    groups = [_parts(part) for part in message.iter_parts()]
    if message.get_content_subtype() == "alternative":
        for wanted in ("text/html", "text/plain"):
            for group in groups:
                if any(part.get_content_type() == wanted for part in group):
                    return group
    return [part for group in groups for part in group]


def _is_body(part: MIMEPart) -> bool:
    has_lost_its_boundary = part.get_content_maintype() == "multipart"
    is_text = has_lost_its_boundary or part.get_content_type() in ("text/plain", "text/html")
    return is_text and not (part.is_attachment() or part.get_filename())


def _body(part: MIMEPart, subject: str, notes: list[str]) -> list[Section]:
    from kg_bart_agent.documents.markup import read_html
    from kg_bart_agent.documents.plain import read_text

    text = _text(part)
    if not text.strip():
        return []
    if part.get_content_subtype() == "html":
        sections = list(read_html(text, subject, notes))
    else:
        sections = list(read_text(_unquoted(text, part), subject, notes))
    for section in sections:
        if section.title != subject:
            section.above = " > ".join(filter(None, [subject, section.above]))
    return sections


def _text(part: MIMEPart) -> str:
    """In the charset that it declares, if that is known and true."""
    data = cast(bytes, part.get_payload(decode=True))
    try:
        return data.decode(part.get_content_charset("utf-8"))
    except (LookupError, ValueError):
        return decode(data)


def _unquoted(text: str, part: MIMEPart) -> str:
    """Without the ">" of quoted lines, and with the soft line breaks of `format=flowed` undone."""
    flowed = str(part.get_param("format")).lower() == "flowed"
    soft_space = "" if str(part.get_param("delsp")).lower() == "yes" else " "
    parts: list[str] = []
    last_depth = 0
    for line in text.splitlines():
        own = line.lstrip("> ") if line.startswith(">") else line
        depth = line.count(">", 0, len(line) - len(own))
        if depth != last_depth:
            parts.append("\n\n")
        runs_on = flowed and own.endswith(" ") and own != "-- "
        parts.append(own[:-1] + soft_space if runs_on else own + "\n")
        last_depth = depth
    return "".join(parts)
