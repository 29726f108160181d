"""Routes for the configured cameras."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import StreamingResponse

from gad_yolo.api import schemas
from gad_yolo.api.replies import JsonReply
from gad_yolo.cameras.fleet import Fleet
from gad_yolo.core.errors import BadOption

NO_STORE = {"Cache-Control": "no-store"}
router = APIRouter()


def _fleet(request: Request) -> Fleet:
    return request.app.state.service.cameras


@router.get("/cameras", response_model=schemas.CamerasReply)
async def cameras(request: Request) -> Response:
    """Each configured camera's state."""
    return JsonReply({"cameras": await _fleet(request).statuses()}, headers=NO_STORE)


@router.get("/cameras/{id}/detections", response_model=schemas.CameraResult)
async def detections(request: Request, id: str) -> Response:
    """The latest result. It is 503, and never old boxes, unless the camera is live."""
    return JsonReply(await _fleet(request).latest(id), headers=NO_STORE)


@router.get(
    "/cameras/{id}/frame",
    response_class=Response,
    responses={200: {"content": {"image/jpeg": {}}}},
)
async def frame(request: Request, id: str) -> Response:
    """The JPEG behind the latest result, whose sequence is in the `X-Sequence` header."""
    sequence, jpeg = await _fleet(request).jpeg(id)
    return Response(jpeg, 200, {"X-Sequence": str(sequence), **NO_STORE}, "image/jpeg")


@router.get(
    "/events",
    response_class=StreamingResponse,
    responses={200: {"content": {"text/event-stream": {}}}},
)
async def events(
    request: Request,
    cameras: Annotated[list[str], Query(description="Comma-separated ids. Default: all.")] = [],  # noqa: B006
) -> Response:
    """Server-sent events: `state` at first and at each change, and `detections` for each result."""
    if unknown := set(request.query_params) - {"cameras"}:
        raise BadOption(f"unknown option {min(unknown)[:80]!r}")
    fleet = _fleet(request)
    wanted = {fleet.config(name.strip()).id for name in ",".join(cameras).split(",") if name}
    fleet.events.require_room()
    headers = {**NO_STORE, "X-Accel-Buffering": "no"}
    return StreamingResponse(fleet.stream(wanted), 200, headers, "text/event-stream")
