"""The routes, and `kg-bart serve`."""

import asyncio
import os
import re
import socket
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import uvicorn
from fastapi import Depends, FastAPI, Request, Response
from fastapi.responses import FileResponse, JSONResponse
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from kg_bart_agent.chat import Chat
from kg_bart_agent.documents.indexing import UnreadableError, add_document
from kg_bart_agent.errors import KgBartError
from kg_bart_agent.serve.guard import ApiError, admit, is_loopback, read_body
from kg_bart_agent.serve.protocol import MODEL_NAME, Completion
from kg_bart_agent.serve.worker import Job, QueueFullError, Worker
from kg_bart_agent.values import Utterance

LARGEST_CHAT, LARGEST_UPLOAD = 1_000_000, 50_000_000  # bytes
_PAGE = Path(__file__).parent / "page"
_FILES = {"/": "index.html", "/chat.js": "chat.js", "/style.css": "style.css"}
_PAGE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'; base-uri 'none'",
    "X-Content-Type-Options": "nosniff",
}
_MODEL = {"id": MODEL_NAME, "object": "model", "created": 0, "owned_by": "you"}
_LABEL = re.compile(r"[^\x00-\x1f\x7f-\x9f]{1,500}")
_HUNG_UP = 499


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


def create_app(chat: Chat, api_key: str | None = None) -> FastAPI:
    base, worker, writing = chat.assistant.base, Worker(chat), asyncio.Lock()

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        yield
        worker.stop()

    async def admitted(request: Request) -> None:
        admit(request, api_key)

    app = FastAPI(lifespan=lifespan, dependencies=[Depends(admitted)], openapi_url=None)
    app.state.worker = worker
    for kind in (ApiError, HTTPException, QueueFullError, KgBartError, ClientDisconnect):
        app.add_exception_handler(kind, _as_response)

    @app.post("/v1/chat/completions")
    async def complete(request: Request) -> Response:
        completion = Completion.parse(await read_body(request, LARGEST_CHAT))
        job = Job(completion.history, completion.decoding(chat.pipeline.decoding), completion.seed)
        worker.submit(job)
        result = asyncio.wrap_future(job.result)
        hung_up = asyncio.ensure_future(request.receive())  # after the body, only a disconnect comes
        either: list[asyncio.Future[Any]] = [result, hung_up]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        hung_up.cancel()
        if result.cancel():
            return Response(status_code=_HUNG_UP)
        answer = completion.answer(*result.result(), chat.pipeline.engine.network.vocabulary)
        if completion.stream:
            return Response("".join(completion.events(answer)), media_type="text/event-stream")
        return JSONResponse(answer)

    @app.get("/v1/models")
    async def models() -> dict[str, Any]:
        return {"object": "list", "data": [_MODEL]}

    @app.get(f"/v1/models/{MODEL_NAME}")
    async def model() -> dict[str, Any]:
        return _MODEL

    @app.get("/v1/documents")
    def documents() -> dict[str, Any]:
        return {
            "object": "list",
            "data": [{"name": d.name, "passages": d.passages} for d in base.documents()],
        }

    def holds(name: str) -> bool:
        return any(document.name == name for document in base.documents())

    @app.put("/v1/documents/{filename:path}")
    async def upload(filename: str, request: Request) -> dict[str, Any]:
        """The name is only ever a label in the base. Nothing is written under it."""
        if not _LABEL.fullmatch(filename):
            raise ApiError(400, "The name must have 1 to 500 characters, and no control character.", "invalid_name")
        if request.headers.get("content-type", "").lower().startswith("multipart/"):
            raise ApiError(415, "Send the file itself as the body, not a form: `curl -T FILE`.", "unsupported_body")
        data, name = await read_body(request, LARGEST_UPLOAD), f"uploads/{filename}"
        async with writing:
            replaced = await asyncio.to_thread(holds, name)
            notes = await asyncio.to_thread(add_document, base, name, data)
        return {"name": name, "replaced": replaced, "notes": notes}

    @app.delete("/v1/documents/{name:path}")
    def remove(name: str) -> dict[str, Any]:
        if not holds(name):
            raise ApiError(404, "The base holds no document of that name.", "document_not_found")
        base.remove([name])
        return {"name": name, "deleted": True}

    @app.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    async def page(request: Request) -> FileResponse:
        return FileResponse(_PAGE / _FILES[request.scope["path"]], headers=_PAGE_HEADERS)

    for path in _FILES:
        app.get(path)(page)
    return app


def _load(knowledge_base: Path | None, model: str) -> Chat:
    chat = Chat(knowledge_base, model)
    chat.replies([[Utterance("where is the first fact")]])  # load everything now, not during the first question
    _ = chat.pipeline
    return chat


def serve(knowledge_base: Path | None, model: str, host: str, port: int) -> None:
    api_key = os.environ.get("KG_BART_API_KEY") or None
    if not (api_key or is_loopback(host)):
        raise KgBartError(f"Other machines can reach {host!r}. Set KG_BART_API_KEY to a long secret first.")
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise KgBartError(f"Cannot listen on {host}:{port} ({error}). Try another --port.") from error
    with listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        # Each thread that runs PyTorch keeps a thread pool, and a second pool slows the first by half.
        with ThreadPoolExecutor(1) as passing_thread:
            chat = passing_thread.submit(_load, knowledge_base, model).result()
        shown = f"[{host}]" if ":" in host else host
        print(f"Chat at http://{shown}:{listener.getsockname()[1]}", flush=True)
        config = uvicorn.Config(create_app(chat, api_key), log_level="warning", access_log=False)
        uvicorn.Server(config).run([listener])
