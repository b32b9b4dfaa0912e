"""Who may ask, and how much they may send."""

import asyncio
import hmac
import ipaddress
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from urllib.parse import urlsplit

from fastapi import Request
from fastapi.responses import JSONResponse

STALL_SECONDS = 15.0  # for the next part of a body
BODY_SECONDS = 300.0  # for all of it


class ApiError(Exception):
    def __init__(self, status: int, message: str, code: str, param: str | None = None, **details: str) -> None:
        self.status, self.message, self.code, self.param, self.details = status, message, code, param, details

    def response(self) -> JSONResponse:
        """OpenAI's error shape."""
        kind = "server_error" if self.status >= 500 else "invalid_request_error"
        error = {"message": self.message, "type": kind, "param": self.param, "code": self.code, **self.details}
        return JSONResponse({"error": error}, self.status, {"Retry-After": "1"} if self.status == 429 else None)


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


@dataclass(frozen=True)
class Access:
    api_key: str | None = None
    hosts: Sequence[str] = ()  # names that a Host header may have, besides this machine's
    origins: Sequence[str] = ()  # other sites whose pages may call the API

    def admit(self, request: Request) -> None:
        """Another site in the user's browser gives itself away by its Origin or, by DNS rebinding, its Host."""
        if not (self.api_key or self._knows_host(request)):
            message = "The Host header must name this machine: use localhost, or start with --allow-host."
            raise ApiError(403, message, "forbidden_host")
        if not self._knows_origin(request):
            message = "The Origin header names another site. To trust it, start with --allow-origin."
            raise ApiError(403, message, "forbidden_origin")
        if self.api_key and request.scope["path"].startswith("/v1/"):
            given = request.headers.get("authorization", "").encode("latin-1")
            if not hmac.compare_digest(given, f"Bearer {self.api_key}".encode()):
                raise ApiError(401, "Send the API key as `Authorization: Bearer KEY`.", "invalid_api_key")

    def _knows_host(self, request: Request) -> bool:
        try:
            name = urlsplit(f"//{request.headers.get('host', '')}").hostname or ""
        except ValueError:
            return False
        return is_loopback(name) or name in self.hosts

    def _knows_origin(self, request: Request) -> bool:
        origin, host = request.headers.get("origin"), request.headers.get("host", "")
        if origin is None or origin in self.origins:
            return True
        # A proxy may rewrite Host, so believe the browser if it says. No page can set this header, and browsers
        # send it only to loopback or over TLS, where a rebound name has no certificate.
        if site := request.headers.get("sec-fetch-site"):
            return site == "same-origin"
        return origin in (f"http://{host}", f"https://{host}")


class Places:
    """Lets a few requests in at a time. The bodies of those that wait are not read, so they take no memory."""

    def __init__(self, inside: int, waiting: int) -> None:
        self.taken = 0
        self._most = inside + waiting
        self._inside = asyncio.Semaphore(inside)

    @asynccontextmanager
    async def one(self) -> AsyncIterator[None]:
        if self.taken >= self._most:
            raise ApiError(429, "Too many uploads are waiting. Try again.", "rate_limit_exceeded")
        self.taken += 1
        try:
            async with self._inside:
                yield
        finally:
            self.taken -= 1


async def read_body(request: Request, limit: int) -> bytes:
    too_large = ApiError(413, f"The request is over the limit of {limit // 10**6} MB.", "request_too_large")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    body = bytearray()
    now = asyncio.get_running_loop().time
    deadline = now() + BODY_SECONDS
    try:
        async with asyncio.timeout(STALL_SECONDS) as timer:
            async for chunk in request.stream():
                body += chunk
                if len(body) > limit:
                    raise too_large
                timer.reschedule(min(now() + STALL_SECONDS, deadline))
    except TimeoutError:
        raise ApiError(408, "The request arrived too slowly. Send it again.", "request_timeout") from None
    return bytes(body)
