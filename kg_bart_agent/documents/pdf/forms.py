"""A filled form's values and ticks, each joined to its printed label."""

from collections.abc import Sequence

from liteparse.types import FormField

from kg_bart_agent.documents.pdf.page import Page, Span

_TICKED = ("checkbox", "radio")
_TYPED = ("text", "combobox", "listbox")
_PASSWORD = 1 << 13  # a text field's flag
_TYPE_SIZE = 10  # points, for a value that the file does not draw
_NEAR = 20  # points from a box to the label after it or above it


def add_fields(page: Page, fields: Sequence[FormField]) -> None:
    boxes = [(field, box) for field in fields if (box := _box(field))]
    for field, box in boxes:
        if box.text or field.type in _TICKED:  # the field's own value is whole, and the drawn one may be clipped
            page.remove(span for span in page.spans if _is_within(span, box))
    printed = list(page.spans)
    for field, box in boxes:
        if not box.text:
            continue
        label = _label(box, printed, after=field.type in _TICKED)
        if label and not label.alone:
            label.text = f"{label.text.rstrip(':_. ')}: {box.text}"
            label.alone, label.bold = True, False
            continue
        name = field.alternate_name or ("" if label else field.name)
        box.text = f"{name}: {box.text}" if name else box.text
        box.block = label.block if label else max((span.block for span in printed if span.top < box.top), default=0)
        page.spans.append(box)


def _box(field: FormField) -> Span | None:
    rect = field.rect
    if not rect or field.type not in _TICKED + _TYPED or (field.type == "text" and field.field_flags & _PASSWORD):
        return None
    if field.type in _TICKED:
        value = "ticked" if field.checked else "not ticked"
    else:
        value = ", ".join(field.selected_options) or field.value or ""
    text = " ".join(value.split())
    return Span(text, rect.x, rect.y, rect.x + rect.width, rect.y + rect.height, _TYPE_SIZE, alone=True)


def _is_within(span: Span, box: Span) -> bool:
    return box.left - 2 <= span.left and span.right <= box.right + 2 and box.top <= span.middle <= box.bottom


def _label(box: Span, printed: list[Span], *, after: bool) -> Span | None:
    """The text just after a tick box; else the nearest to the left; else the one just above."""
    level = [span for span in printed if box.top - 2 <= span.middle <= box.bottom + 2]
    following = [span for span in level if -2 <= span.left - box.right < _NEAR]
    if after and following:
        return min(following, key=lambda span: span.left)
    left = max((span for span in level if span.left < box.left), key=lambda span: span.left, default=None)
    if left and not left.alone:
        return left
    above = [span for span in printed if -2 <= box.top - span.bottom < _NEAR and abs(span.left - box.left) < _NEAR]
    return max(above, key=lambda span: span.top, default=left)
