"""Routes for the configured cameras."""

import asyncio
from collections.abc import AsyncIterator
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
    listed = [camera.status() for camera in _fleet(request).by_id.values()]
    return JsonReply({"cameras": listed}, headers=NO_STORE)


@router.get("/cameras/{id}/detections", response_model=schemas.CameraResult)
async def detections(request: Request, id: str) -> Response:
    """The latest result. It is 503, and never old boxes, unless the camera is live."""
    return JsonReply(_fleet(request).get(id).current().to_dict(), headers=NO_STORE)


@router.get(
    "/cameras/{id}/frame",
    response_class=Response,
    responses={200: {"content": {"image/jpeg": {}}}},
)
async def frame(request: Request, id: str) -> Response:
    """The JPEG behind the latest result, whose sequence is in the `X-Sequence` header."""
    result = _fleet(request).get(id).current()
    jpeg = await asyncio.to_thread(lambda: result.capture.jpeg)
    return Response(jpeg, 200, {"X-Sequence": str(result.sequence), **NO_STORE}, "image/jpeg")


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
    wanted = {fleet.get(name.strip()).config.id for name in ",".join(cameras).split(",") if name}
    fleet.events.require_room()

    async def stream() -> AsyncIterator[bytes]:
        with fleet.events.listen(wanted) as listener:
            for camera in fleet.by_id.values():
                if not wanted or camera.config.id in wanted:
                    yield camera.state_event()
            while (messages := await listener.next()) is not None:
                yield messages

    headers = {**NO_STORE, "X-Accel-Buffering": "no"}
    return StreamingResponse(stream(), 200, headers, "text/event-stream")
