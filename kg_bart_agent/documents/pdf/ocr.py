"""Reads a picture of a page with RapidOCR, which the `ocr` extra installs along with its models."""

import os
from functools import cache
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING, Any

from kg_bart_agent.documents.pdf.page import Line, Page, Span, lines_of, phrases
from kg_bart_agent.errors import KgBartError

if TYPE_CHECKING:
    from PIL.Image import Image

ADVICE = "pip install '.[ocr]' reads scans"
DPI = 200
_LINE_HEIGHT = 1.25  # of a detected box, in ems
_LARGER_FONT = 1.4  # boxes vary, so only one this much taller than most is in a larger font
_MIN_COLUMN_LINES = 3  # wide spans in the right half of a page of two columns


def is_installed() -> bool:
    return bool(find_spec("rapidocr") and find_spec("onnxruntime"))


@cache
def _engine() -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # onnxruntime reads it on import
    import onnxruntime
    import rapidocr

    onnxruntime.disable_telemetry_events()  # in case it was imported before
    models = Path(rapidocr.__file__).parent / "models"
    # Its default folder is a Path, which the OmegaConf that ParlAI pins refuses.
    settings = {"Global.log_level": "error", "Global.model_root_dir": str(models)}
    for task in ("Det", "Cls", "Rec"):
        # Given no path, RapidOCR downloads a model that it misses.
        bundled = sorted(models.glob(f"*_{task.lower()}_*.onnx"))
        if not bundled:
            raise KgBartError("it is scanned, and RapidOCR's models are missing; reinstall rapidocr")
        settings[f"{task}.model_path"] = str(bundled[0])
    return rapidocr.RapidOCR(params=settings)


def recognise(image: "Image", page: Page) -> list[Span]:
    result = _engine()(image)
    if not result.txts:
        return []
    spans = []
    boxes = result.boxes * page.width / image.width  # (boxes, 4 corners clockwise from the top left, x and y)
    for corners, text in zip(boxes, result.txts, strict=True):
        left, right = float(corners[:, 0].min()), float(corners[:, 0].max())
        top, bottom = float(corners[:2, 1].mean()), float(corners[2:, 1].mean())  # a scan is seldom straight
        size = max(bottom - top, 1) / _LINE_HEIGHT
        if text.strip():
            spans.append(Span(text.strip(), left, top, right, bottom, size))
    usual_size = median(span.size for span in spans) if spans else 0
    for span in spans:
        if span.size <= _LARGER_FONT * usual_size:
            span.size = usual_size
        span.top, span.bottom = span.middle - span.size / 2, span.middle + span.size / 2
    lines = [phrases(line) for line in lines_of(spans)]
    _number_blocks(lines, page)
    return list(chain.from_iterable(lines))


def _number_blocks(lines: list[Line], page: Page) -> None:
    """Set the reading order. Between the lines that cross the page's centre, a left column comes before a right one."""
    centre, slack = page.width / 2, page.width / 50
    wide_on_right = 0
    for span in chain.from_iterable(lines):
        if span.left > centre - slack and span.width > page.width / 4:
            wide_on_right += 1
    has_two_columns = wide_on_right >= _MIN_COLUMN_LINES

    left_block = 0
    for line in lines:
        crosses_centre = any(span.left < centre - slack and span.right > centre + slack for span in line)
        if crosses_centre:
            left_block += 2  # past the right column's block
        for span in line:
            in_right_column = has_two_columns and not crosses_centre and span.centre > centre
            span.block = left_block + 1 if in_right_column else left_block
