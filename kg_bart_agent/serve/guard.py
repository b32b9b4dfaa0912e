"""Who may ask, and how much they may send."""

import hmac
import ipaddress
from urllib.parse import urlsplit

from fastapi import Request
from fastapi.responses import JSONResponse


class ApiError(Exception):
    def __init__(self, status: int, message: str, code: str, param: str | None = None) -> None:
        self.status, self.message, self.code, self.param = status, message, code, param

    def response(self) -> JSONResponse:
        """OpenAI's error shape."""
        kind = "server_error" if self.status >= 500 else "invalid_request_error"
        error = {"message": self.message, "type": kind, "param": self.param, "code": self.code}
        return JSONResponse({"error": error}, self.status, {"Retry-After": "1"} if self.status == 429 else None)


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def admit(request: Request, api_key: str | None) -> None:
    """Another site in the user's browser gives itself away by its Origin or, by DNS rebinding, its Host."""
    host, origin = request.headers.get("host", ""), request.headers.get("origin")
    try:
        local = is_loopback(urlsplit(f"//{host}").hostname or "")
    except ValueError:
        local = False
    if not (local or api_key):
        raise ApiError(403, "The Host header must name this machine: use localhost.", "forbidden_host")
    if origin not in (None, f"http://{host}", f"https://{host}"):
        raise ApiError(403, "The Origin header names another site.", "forbidden_origin")
    if api_key and request.scope["path"].startswith("/v1/"):
        given = request.headers.get("authorization", "").encode("latin-1")
        if not hmac.compare_digest(given, f"Bearer {api_key}".encode()):
            raise ApiError(401, "Send the API key as `Authorization: Bearer KEY`.", "invalid_api_key")


async def read_body(request: Request, limit: int) -> bytes:
    too_large = ApiError(413, f"The request is over the limit of {limit // 10**6} MB.", "request_too_large")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > limit:
            raise too_large
    return bytes(body)
