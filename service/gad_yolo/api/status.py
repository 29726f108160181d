"""Routes that report on the service."""

from types import SimpleNamespace
from typing import Any

import prometheus_client
from fastapi import APIRouter, Request, Response

from gad_yolo.api import schemas
from gad_yolo.api.service import Service
from gad_yolo.core.errors import NotReady

router = APIRouter()


@router.get("/health/live", response_model=schemas.Health)
async def live() -> Any:
    """The process is up, though it may still be loading."""
    return {"status": "live"}


@router.get("/health/ready", response_model=schemas.Health)
async def ready(request: Request) -> Any:
    """Every model has passed its checks and is warm."""
    if not request.app.state.service.ready:
        raise NotReady("the model is still loading")
    return {"status": "ready"}


@router.get("/metrics", response_class=Response)
async def metrics(request: Request) -> Response:
    """Metrics in Prometheus's text format."""
    families = await request.app.state.service.metric_families()
    text = prometheus_client.generate_latest(SimpleNamespace(collect=lambda: families))
    return Response(text, media_type=prometheus_client.CONTENT_TYPE_PLAIN_0_0_4)


@router.get("/models", response_model=schemas.ModelsReply)
async def models(request: Request) -> Any:
    """The loaded models, the checks that they passed, and any back end that failed them."""
    service: Service = request.app.state.service
    default = service.registry.get()
    return {
        "models": [
            {
                **served.identity,
                "default": served is default,
                "classes": served.model.spec.classes,
                "confidence": served.model.spec.confidence,
                "shapes": served.model.spec.preprocessing.shapes,
                "checks": list(map(vars, served.selection.checks)),
                "fallen_back_from": [
                    {**vars(target), "reason": reason}
                    for target, reason in served.selection.rejected.items()
                ],
            }
            for served in service.registry.served
        ]
    }
