"""The application: chat, the page, and the shape of its errors."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from fastapi import APIRouter, Depends, FastAPI, Request, Response
from fastapi.middleware.cors import CORSMiddleware
from fastapi.responses import FileResponse, JSONResponse
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from kg_bart_agent.chat import Chat
from kg_bart_agent.documents.indexing import UnreadableError
from kg_bart_agent.errors import KgBartError
from kg_bart_agent.serve.documents import reading_routes, writing_routes
from kg_bart_agent.serve.folder import Folder
from kg_bart_agent.serve.guard import Access, ApiError, read_body
from kg_bart_agent.serve.library import Library
from kg_bart_agent.serve.protocol import MODEL_NAME, Completion
from kg_bart_agent.serve.suggestions import Suggestions
from kg_bart_agent.serve.worker import Job, QueueFullError, Worker

LARGEST_CHAT = 1_000_000  # bytes
_PAGE = Path(__file__).parent / "page"
_PAGE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'; base-uri 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",  # or an upgrade could mix old modules with new
}
_MODEL = {"id": MODEL_NAME, "object": "model", "created": 0, "owned_by": "you"}
_HUNG_UP = 499


def create_app(chat: Chat, access: Access, folder: Folder | None = None) -> FastAPI:
    library = Library(chat.assistant.base, folder)
    worker = Worker(chat, library)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        yield
        library.stop()
        worker.stop()

    async def admitted(request: Request) -> None:
        access.admit(request)

    app = FastAPI(lifespan=lifespan, dependencies=[Depends(admitted)], openapi_url=None)
    app.state.worker = worker
    if access.origins:
        app.add_middleware(CORSMiddleware, allow_origins=access.origins, allow_methods=["*"], allow_headers=["*"])
    for kind in (ApiError, HTTPException, QueueFullError, KgBartError, ClientDisconnect):
        app.add_exception_handler(kind, _as_response)
    app.include_router(_chat_routes(chat, worker))
    app.include_router(reading_routes(library, Suggestions(library.base, worker), temporary=chat.uses_sample))
    app.include_router(writing_routes(library))
    app.include_router(_open_routes())
    return app


def _as_response(request: Request, error: Exception) -> Response:
    match error:
        case ApiError():
            return error.response()
        case HTTPException():
            asked = f"{request.method} {request.scope['path'][:200]}"
            return ApiError(error.status_code, f"{error.detail}: {asked}.", "invalid_url").response()
        case QueueFullError():
            return ApiError(429, "Too many requests are waiting. Try again.", "rate_limit_exceeded").response()
        case UnreadableError():
            return ApiError(422, f"The file was not added: {error}.", "unreadable_document").response()
        case KgBartError():
            return ApiError(503, str(error), "unavailable").response()
    return Response(status_code=_HUNG_UP)


def _chat_routes(chat: Chat, worker: Worker) -> APIRouter:
    router = APIRouter()

    @router.post("/v1/chat/completions")
    async def complete(request: Request) -> Response:
        completion = Completion.parse(await read_body(request, LARGEST_CHAT))
        job = Job(completion.history, completion.decoding(chat.decoding), completion.seed)
        worker.submit(job)
        result = asyncio.wrap_future(job.result)
        hung_up = asyncio.ensure_future(request.receive())  # after the body, only a disconnect comes
        either: list[asyncio.Future[Any]] = [result, hung_up]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        hung_up.cancel()
        if result.cancel():
            return Response(status_code=_HUNG_UP)
        answer = completion.answer(*result.result(), chat.vocabulary, str(request.base_url))
        if completion.stream:
            return Response("".join(completion.events(answer)), media_type="text/event-stream")
        return JSONResponse(answer)

    @router.get("/v1/models")
    async def models() -> dict[str, Any]:
        return {"object": "list", "data": [_MODEL]}

    @router.get(f"/v1/models/{MODEL_NAME}")
    async def model() -> dict[str, Any]:
        return _MODEL

    return router


def _open_routes() -> APIRouter:
    """These need no key."""
    router = APIRouter()
    files = {f"/{file.name}": file for file in _PAGE.iterdir()} | {"/": _PAGE / "index.html"}

    @router.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    async def page(request: Request) -> FileResponse:
        file = files[request.scope["path"]]
        # Windows may call scripts plain text, which a browser will not run as a module.
        kind = "text/javascript" if file.suffix == ".js" else None
        return FileResponse(file, headers=_PAGE_HEADERS, media_type=kind)

    for path in files:
        router.get(path)(page)
    return router
