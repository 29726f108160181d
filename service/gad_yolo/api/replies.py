"""JSON replies, and the contract's form for every error."""

from http import HTTPStatus
from typing import Any

import orjson
from starlette.exceptions import HTTPException
from starlette.responses import Response

from gad_yolo.core.errors import GadYoloError

CLIENT_GONE = 499
HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    408: {"Connection": "close"},
    429: {"Retry-After": "1"},
    503: {"Retry-After": "1"},
}


class JsonReply(Response):
    media_type = "application/json"

    def render(self, content: Any) -> bytes:
        return orjson.dumps(content)


def as_text(text: str) -> str:
    """Callers' text may hold lone surrogates, which no encoder takes."""
    return text.encode(errors="replace").decode()


def error_body(error: GadYoloError) -> dict[str, Any]:
    return {"error": {"code": error.code, "message": as_text(str(error))}}


def error_reply(error: GadYoloError | HTTPException) -> Response:
    if isinstance(error, GadYoloError):
        return JsonReply(error_body(error), error.status, HEADERS.get(error.status))
    body = {"code": HTTPStatus(error.status_code).name.lower(), "message": error.detail}
    return JsonReply({"error": body}, error.status_code, error.headers)
