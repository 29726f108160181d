"""The FastAPI application."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from gad_yolo import __version__
from gad_yolo.api import camera_routes, detect, status
from gad_yolo.api.gate import Gate
from gad_yolo.api.replies import error_reply
from gad_yolo.api.schemas import ErrorReply
from gad_yolo.api.service import Service

STATIC = Path(__file__).with_name("static")
PAGE_POLICY = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob: data:; "
    "style-src 'self' 'unsafe-inline'; frame-ancestors 'none'"
}


def create_app(service: Service) -> FastAPI:
    @contextlib.asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        service.start()
        yield
        await asyncio.to_thread(service.close)

    errors: dict[int | str, dict[str, Any]] = {
        status: {"model": ErrorReply, "description": about}
        for status, about in (("4XX", "The request is at fault"), ("5XX", "The service is"))
    }
    app = FastAPI(
        title="gad-yolo",
        version=__version__,
        summary="Boxes from traffic cameras.",
        docs_url=None,
        redoc_url=None,
        responses=errors,
        lifespan=lifespan,
    )
    app.state.service = service
    app.add_middleware(Gate, service.settings, service.metrics)
    # A plain route answers first, without FastAPI's work for each request. Its twin is for /docs.
    app.add_route("/detect", detect.detect, ["POST"], include_in_schema=False)
    for routes in (detect, status, camera_routes):
        app.include_router(routes.router)

    @app.exception_handler(HTTPException)
    async def no_such_route(_: Request, error: HTTPException) -> Response:
        return error_reply(error)

    @app.get("/", include_in_schema=False)
    async def page() -> Response:
        return FileResponse(STATIC / "index.html", headers=PAGE_POLICY)

    @app.get("/docs", include_in_schema=False)
    async def docs() -> Response:
        return FileResponse(STATIC / "docs.html", headers=PAGE_POLICY)

    app.mount("/static/swagger", StaticFiles(packages=[("fastapi_swagger", "resources")]))
    app.mount("/static", StaticFiles(directory=STATIC))
    return app
