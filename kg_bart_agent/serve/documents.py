"""The routes that show and change the base."""

import asyncio
import re
from functools import partial
from typing import Any

from anyio import to_thread
from fastapi import APIRouter, Request

from kg_bart_agent.assistant.quote import surroundings
from kg_bart_agent.documents.pieces import render
from kg_bart_agent.documents.readers import EXTENSIONS
from kg_bart_agent.serve.guard import ApiError, Places, read_body
from kg_bart_agent.serve.library import Library
from kg_bart_agent.serve.suggestions import Suggestions

LARGEST_UPLOAD = 50_000_000  # bytes
UPLOADS_IN_MEMORY, UPLOADS_WAITING = 4, 64
_LABEL = re.compile(r"[^\x00-\x1f\x7f-\x9f]{1,500}")
_WINDOW_ID = re.compile(r"[0-9]{1,18}")

# A shutdown does not wait for these threads, as a large file may take minutes.
_in_background = partial(to_thread.run_sync, abandon_on_cancel=True)


def reading_routes(library: Library, suggestions: Suggestions, *, temporary: bool) -> APIRouter:
    router, base = APIRouter(), library.base

    @router.get("/v1/documents")
    def documents() -> dict[str, Any]:
        listed = [{"name": document.name, "passages": document.passages} for document in base.documents()]
        return {"object": "list", "data": listed}

    @router.get("/v1/overview")
    async def overview() -> dict[str, Any]:
        questions = await suggestions.questions()
        held = await asyncio.to_thread(base.documents)
        return {
            "documents": len(held),
            "passages": sum(document.passages for document in held),
            "temporary": temporary,
            "extensions": EXTENSIONS,
            "largest_upload": LARGEST_UPLOAD,
            "questions": questions,
            "indexing": await asyncio.to_thread(library.is_indexing),
        }

    @router.get("/v1/windows/{number}")
    def section(number: str) -> dict[str, str]:
        with base.reading() as snapshot:
            found = snapshot.windows([int(number)] if _WINDOW_ID.fullmatch(number) else [])
            if not found:
                raise ApiError(404, "That section has been changed or removed.", "window_not_found")
            (around,) = surroundings(snapshot, found).values()
        passage = found[0].passage(render(list(around.values())))
        return {"title": passage.title, "source": passage.source, "text": passage.text}

    return router


def writing_routes(library: Library) -> APIRouter:
    router, places = APIRouter(), Places(UPLOADS_IN_MEMORY, UPLOADS_WAITING)

    @router.put("/v1/documents/{filename:path}")
    async def upload(filename: str, request: Request) -> dict[str, Any]:
        """The name is only ever a label in the base. Nothing is written under it."""
        if not _LABEL.fullmatch(filename):
            raise ApiError(400, "The name must have 1 to 500 characters, and no control character.", "invalid_name")
        if request.headers.get("content-type", "").lower().startswith("multipart/"):
            raise ApiError(415, "Send the file itself as the body, not a form: `curl -T FILE`.", "unsupported_body")
        may_replace = request.headers.get("if-none-match") != "*"
        async with places.one():
            data = await read_body(request, LARGEST_UPLOAD)
            return await _in_background(partial(library.upload, filename, data, may_replace=may_replace))

    @router.delete("/v1/documents/{name:path}")
    async def remove(name: str) -> dict[str, Any]:
        await _in_background(library.remove, name)
        return {"name": name, "deleted": True}

    return router
