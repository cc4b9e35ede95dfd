"""What the persona gallery fetches."""

from fastapi import APIRouter

from crossfade.chat.service import Service


def persona_routes(service: Service) -> APIRouter:
    return APIRouter(prefix="/ui")
