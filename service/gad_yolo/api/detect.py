"""`POST /detect`."""

import asyncio
import contextlib
import time
from collections.abc import Iterable, Sequence
from typing import Any

from fastapi import APIRouter, Request, Response
from starlette.requests import ClientDisconnect

from gad_yolo.api import schemas
from gad_yolo.api.bodies import parse_body
from gad_yolo.api.replies import CLIENT_GONE, JsonReply, error_body
from gad_yolo.api.service import Service
from gad_yolo.api.uploads import SMALL
from gad_yolo.core.errors import BadImage, BadOption, DeadlinePassed, TooLarge
from gad_yolo.core.validation import parse
from gad_yolo.core.zones import EVERYWHERE
from gad_yolo.inference.job import STAGES, Job

NO_CAMERA = contextlib.nullcontext()
OWN_FAULTS = (BadImage, TooLarge)
"""An image with one of these loses only its own place in the reply."""

router = APIRouter()


def _openapi() -> dict[str, Any]:
    """The route reads the request itself, so its description is given here."""
    parameters = []
    for name, schema in schemas.RequestOptions.model_json_schema()["properties"].items():
        about = schema.pop("description")
        plain = {"type": "string"} if name == "classes" else schema.get("anyOf", [schema])[0]
        parameters.append({"name": name, "in": "query", "description": about, "schema": plain})

    def listing(item: dict[str, str]) -> dict[str, Any]:
        images = {"type": "array", "items": item, "minItems": 1}
        return {
            "schema": {"type": "object", "properties": {"images": images}, "required": ["images"]}
        }

    binary = {"type": "string", "format": "binary"}
    content = {
        "multipart/form-data": listing(binary),
        "application/octet-stream": {"schema": binary},
        "application/json": listing({"type": "string", "description": "base64, or a data URL"}),
    }
    return {"parameters": parameters, "requestBody": {"required": True, "content": content}}


@router.post("/detect", response_model=schemas.DetectReply, openapi_extra=_openapi())
async def detect(request: Request) -> Response:
    """Find the objects in one or more images. Options may also be form fields or JSON keys."""
    service: Service = request.app.state.service
    with service.accepted():
        try:
            return await _detect(service, request)
        except ClientDisconnect:
            return Response(status_code=CLIENT_GONE)


async def _detect(service: Service, request: Request) -> Response:
    arrived, scheduler = time.monotonic(), service.scheduler
    async with service.uploads.read(request) as chunks:
        form = request.headers.get("content-type", ""), service.settings.max_images
        if sum(map(len, chunks)) <= SMALL:
            uploads, fields = parse_body(b"".join(chunks), *form)
        else:
            uploads, fields = await asyncio.to_thread(lambda: parse_body(b"".join(chunks), *form))
    given = _merged([*request.query_params.multi_items(), *fields])
    options = parse(schemas.RequestOptions, given)
    served = service.registry.get(options.model)
    camera = service.cameras.configs.get(options.camera_id or "")
    if camera:
        options = camera.under(options)
    served.detector.check(options)

    sender = options.camera_id, request.client.host if request.client else ""
    deadline, zones = arrived + options.timeout_ms / 1000, camera or EVERYWHERE
    places = [
        Job(served.detector, data, options, *sender, deadline, zones)
        if isinstance(data, bytes)
        else data
        for _, data in uploads
    ]
    jobs = [place for place in places if isinstance(place, Job)]
    names = [upload.name for upload in uploads]
    if jobs:
        del uploads  # Each job lets go of its bytes once they are decoded.
        async with service.cameras.posting(camera, jobs[-1]) if camera else NO_CAMERA:
            scheduler.submit(jobs)
            await _wait(request, jobs)
    return _reply(served.identity, names, places)


def _merged(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """`classes` may repeat. Any other option that is given twice must agree with itself."""
    values: dict[str, Any] = {}
    for name, value in pairs:
        if value == "" and name in schemas.RequestOptions.model_fields:
            continue  # A form's field that was left blank.
        earlier = values.setdefault(name, value)
        if name == "classes" and isinstance(earlier, str) and isinstance(value, str):
            values[name] = value if earlier is value else f"{earlier},{value}"
        elif earlier is not value and str(earlier) != str(value):
            raise BadOption(f"option {name[:80]!r} is given twice, with different values")
    return values


async def _wait(request: Request, jobs: Sequence[Job]) -> None:
    """Until all are done, one fails for them all, time runs out or the client goes."""
    loop = asyncio.get_running_loop()
    outcome: asyncio.Future[BaseException | None] = loop.create_future()
    pending = len(jobs)

    def settle(error: BaseException | None) -> None:
        if not outcome.done():
            outcome.set_result(error)

    def count(future: Any) -> None:
        nonlocal pending
        pending -= 1
        error = None if future.cancelled() else future.exception()
        if error and not isinstance(error, OWN_FAULTS):
            settle(error)
        elif not pending:
            settle(None)

    def expire() -> None:
        for job in jobs:
            job.fail(DeadlinePassed("the answer did not come within timeout_ms"))

    async def watch_client() -> None:
        await request.receive()
        settle(ClientDisconnect())

    for job in jobs:
        job.future.add_done_callback(lambda future: loop.call_soon_threadsafe(count, future))
    timer = loop.call_later(jobs[0].deadline - time.monotonic(), expire)
    watcher = loop.create_task(watch_client())
    try:
        if error := await outcome:
            raise error
    finally:
        timer.cancel()
        watcher.cancel()
        for job in jobs:
            job.future.cancel()


def _reply(model: dict[str, str], names: list[str], places: list[Job | BadImage]) -> Response:
    results, answered, faults = [], [], []
    for name, place in zip(names, places, strict=True):
        fault = place.future.exception() if isinstance(place, Job) else place
        if isinstance(fault, OWN_FAULTS):
            faults.append(fault)
            results.append({"name": name, **error_body(fault)})
        elif isinstance(place, Job):
            answered.append(place)
            results.append({"name": name, **place.future.result().to_dict()})
    if not answered:
        lead = f"none of the {len(names)} images can be read; {names[0]}: " if names[1:] else ""
        raise type(faults[0])(f"{lead}{faults[0]}")
    timing = {
        stage: round(1000 * sum(job.seconds[stage] for job in answered) / len(answered), 2)
        for stage in STAGES
    }
    return JsonReply({"model": model, "results": results, "timing_ms": timing})
