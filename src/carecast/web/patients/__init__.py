"""The public pages. A patient's position and search reach them only in the body of a POST."""

from fastapi import APIRouter

from carecast.web.patients import embed, maps, views
from carecast.web.patients.page import error_page

router = APIRouter(include_in_schema=False)
router.include_router(views.router)
router.include_router(maps.router)
router.include_router(embed.router)

__all__ = ["error_page", "router"]
