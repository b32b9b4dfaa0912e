"""A filled form's values and ticks, each joined to its printed label."""

from collections.abc import Sequence

from liteparse.types import FormField

from kg_bart_agent.documents.pdf.page import Page, Span

_TICKED = ("checkbox", "radio")
_TYPED = ("text", "combobox", "listbox")
_PASSWORD = 1 << 13  # a text field's flag

# In points.
_FONT_SIZE = 10  # for a value that the file does not draw
_NEAR = 20  # from a box to the label after it or above it
_SLACK = 2  # by which text may pass the edge of a box


def add_fields(page: Page, fields: Sequence[FormField]) -> None:
    filled = []
    for field in fields:
        box = _box(field)
        if box and box.text:
            # The field's own value is whole, and the drawn one may be clipped.
            page.remove(span for span in page.spans if _is_within(span, box))
            filled.append((field, box))
    printed = list(page.spans)
    for field, box in filled:
        _add_value(page, field, box, printed)


def _add_value(page: Page, field: FormField, box: Span, printed: list[Span]) -> None:
    """Append the value to its label. If it has none, or the label has a value already, add it as its own span."""
    label = _label(box, printed, is_tick_box=field.type in _TICKED)
    if label and not label.alone:
        label.text = f"{label.text.rstrip(':_. ')}: {box.text}"
        label.alone, label.bold = True, False
        return
    if label:
        name = field.alternate_name
        box.block = label.block
    else:
        name = field.alternate_name or field.name
        box.block = max((span.block for span in printed if span.top < box.top), default=0)
    if name:
        box.text = f"{name}: {box.text}"
    page.spans.append(box)


def _box(field: FormField) -> Span | None:
    """The field's value, as a span the size of the field. None for a password, a button or a signature."""
    rect = field.rect
    is_password = field.type == "text" and field.field_flags & _PASSWORD
    if not rect or field.type not in _TICKED + _TYPED or is_password:
        return None
    if field.type in _TICKED:
        value = "ticked" if field.checked else "not ticked"
    else:
        value = ", ".join(field.selected_options) or field.value or ""
    text = " ".join(value.split())
    return Span(text, rect.x, rect.y, rect.x + rect.width, rect.y + rect.height, _FONT_SIZE, alone=True)


def _is_within(span: Span, box: Span) -> bool:
    return box.left - _SLACK <= span.left and span.right <= box.right + _SLACK and box.top <= span.middle <= box.bottom


def _label(box: Span, printed: list[Span], *, is_tick_box: bool) -> Span | None:
    """The text just after a tick box; else the nearest to the left; else the one just above."""
    after, before, above = [], [], []
    for span in printed:
        is_level = box.top - _SLACK <= span.middle <= box.bottom + _SLACK
        if is_level and -_SLACK <= span.left - box.right < _NEAR:
            after.append(span)
        if is_level and span.left < box.left:
            before.append(span)
        if -_SLACK <= box.top - span.bottom < _NEAR and abs(span.left - box.left) < _NEAR:
            above.append(span)
    if is_tick_box and after:
        return min(after, key=lambda span: span.left)
    nearest_before = max(before, key=lambda span: span.left, default=None)
    if nearest_before and not nearest_before.alone:
        return nearest_before
    return max(above, key=lambda span: span.top, default=nearest_before)
