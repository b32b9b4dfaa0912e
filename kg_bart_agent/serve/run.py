"""`kg-bart serve`: the socket, the start and the stop."""

import asyncio
import logging
import signal
import socket
import sys
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import uvicorn
from fastapi import FastAPI

from kg_bart_agent.chat import Chat
from kg_bart_agent.errors import KgBartError
from kg_bart_agent.serve.app import create_app
from kg_bart_agent.serve.folder import Folder
from kg_bart_agent.serve.guard import Access, is_loopback

_GRACE_SECONDS = 4  # for the requests that are under way at a shutdown


def listen(host: str, port: int, access: Access) -> socket.socket:
    if not (access.api_key or is_loopback(host)):
        raise KgBartError(f"Other machines can reach {host!r}. Set KG_BART_API_KEY to a long secret first.")
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise KgBartError(f"Cannot listen on {host}:{port} ({error}). Try another --port.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def create_server(app: FastAPI) -> uvicorn.Server:
    config = uvicorn.Config(app, log_level="warning", access_log=False, timeout_graceful_shutdown=_GRACE_SECONDS)
    logging.getLogger("uvicorn.error").addFilter(_is_worth_logging)
    return uvicorn.Server(config)


def _is_worth_logging(record: logging.LogRecord) -> bool:
    """A request that a shutdown cuts off is no bug, and needs no traceback."""
    return not (record.exc_info and isinstance(record.exc_info[1], asyncio.CancelledError))


def serve(listener: socket.socket, open_chat: Callable[[], Chat], access: Access, folder: Folder | None) -> None:
    warnings.filterwarnings("ignore", "Part of the base has no vectors")  # the server fills them in itself
    # Each thread that runs PyTorch keeps a thread pool, and a second pool slows the first by half.
    with ThreadPoolExecutor(1) as passing_thread:
        chat = passing_thread.submit(_load, open_chat).result()
    server = create_server(create_app(chat, access, folder))
    # Uvicorn raises the signal again once it has stopped. An ordinary exit then deletes the temporary sample.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    host, port, *_ = listener.getsockname()
    shown = f"[{host}]" if ":" in host else host
    print(f"Chat at http://{shown}:{port}", flush=True)
    server.run([listener])


def _load(open_chat: Callable[[], Chat]) -> Chat:
    """All that a reply needs, so that the first does not wait."""
    chat = open_chat()
    chat.load()
    _ = chat.vocabulary, chat.assistant.filter, chat.assistant.base
    return chat
