"""What the model status and the Models view fetch."""

from typing import Any

from fastapi import APIRouter, Request

from crossfade.chat.service import Service

from .views import short_name


def model_routes(service: Service) -> APIRouter:
    router = APIRouter(prefix="/ui")

    @router.get("/model")
    async def model(request: Request) -> dict[str, Any]:
        status = service.models.status(request.state.visitor)
        return {
            "id": status.model,
            "state": status.state,
            "name": short_name(status.model or ""),
            "current": short_name(service.models.current.id if service.models.current else ""),
            "message": status.message,
            "fraction": status.fraction,
            "context": status.context_length,
            "guidance": status.supports is None or "guidance" in status.supports,
        }

    return router
