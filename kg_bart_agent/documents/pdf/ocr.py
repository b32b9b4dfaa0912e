"""Reads a picture of a page with RapidOCR, which the `ocr` extra installs along with its models."""

import os
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING, Any

from kg_bart_agent.documents.pdf.page import Page, Span, lines_of, phrases
from kg_bart_agent.errors import KgBartError

if TYPE_CHECKING:
    from PIL.Image import Image

ADVICE = "pip install '.[ocr]' reads scans"
DPI = 200
_LINE_HEIGHT = 1.25  # of a detected box, in sizes of the type
_HEADING = 1.4  # boxes vary, so only one this much taller than most is in larger type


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
    for corners, text in zip(result.boxes * page.width / image.width, result.txts, strict=True):
        left, right = float(corners[:, 0].min()), float(corners[:, 0].max())
        top, bottom = float(corners[:2, 1].mean()), float(corners[2:, 1].mean())  # a scan is seldom straight
        if text.strip():
            spans.append(Span(text.strip(), left, top, right, bottom, max(bottom - top, 1) / _LINE_HEIGHT))
    usual = median(span.size for span in spans) if spans else 0
    for span in spans:
        span.size = span.size if span.size > _HEADING * usual else usual
        span.top, span.bottom = span.middle - span.size / 2, span.middle + span.size / 2
    return _in_reading_order([phrases(line) for line in lines_of(spans)], page)


def _in_reading_order(lines: list[list[Span]], page: Page) -> list[Span]:
    """Between the lines that cross the middle of the page, wide text on the right is a second column."""
    centre, block = page.width / 2, 0
    right = [span for line in lines for span in line if span.left > centre - page.width / 50]
    two_columns = sum(span.width > page.width / 4 for span in right) >= 3
    for line in lines:
        crosses = any(span.left < centre - page.width / 50 and span.right > centre + page.width / 50 for span in line)
        block += 2 * crosses
        for span in line:
            span.block = block + (two_columns and not crosses and span.centre > centre)
    return [span for line in lines for span in line]
