"""Importing and exporting chats in the page."""

from fastapi import APIRouter

from crossfade.chat.service import Service


def archive_routes(service: Service) -> APIRouter:
    return APIRouter(prefix="/ui")
