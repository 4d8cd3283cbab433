"""The live picture, with what was found in it, in a browser."""

import threading
from collections.abc import Callable, Mapping
from typing import Any

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.routing import Route

from cvsdk.edge.preview_page import HEADERS, PAGE
from cvsdk.edge.result import Result
from cvsdk.edge.server_key import RequireKey
from cvsdk.edge.sinks.base import Sink
from cvsdk.evaluation.report import embedded_picture
from cvsdk.web.access import Access
from cvsdk.web.server import Server

PICTURE_SIDE = 960


class Preview(Sink):
    """Serves a page at `url`. It only keeps the newest result: a picture is encoded when a browser asks for it."""

    def __init__(self, port: int, access: Access, status: Callable[[], Mapping[str, Any]]) -> None:
        self._status = status
        self._newest: Result | None = None
        self._encoding = threading.Lock()
        self._encoded: tuple[Result, str | None] | None = None
        self._pictures = 0
        app = Starlette(routes=[Route("/", self._page), Route("/frame", self._frame)])
        self._server = Server(RequireKey(app, access), port, access)
        self.url = self._server.url

    def send(self, result: Result) -> None:
        self._newest = result

    def counters(self) -> Mapping[str, int]:
        return {"encoded": self._pictures}

    def close(self) -> None:
        self._server.stop()

    def __repr__(self) -> str:
        return "preview"

    async def _page(self, _request: Request) -> Response:
        return HTMLResponse(PAGE, headers=HEADERS)

    def _frame(self, request: Request) -> Response:
        """The status, and the newest result with its picture unless the page has that already."""
        reply: dict[str, Any] = {"status": self._status()}
        # Viewers take turns and share the picture, so that many cost no more than one.
        with self._encoding:
            result = self._newest
            if result and (tag := f"{result.frame}-{result.captured}") != request.query_params.get("shown"):
                if not self._encoded or self._encoded[0] is not result:
                    image = result.prediction.image
                    self._encoded = result, embedded_picture(image, PICTURE_SIDE) if image else None
                    self._pictures += 1
                reply |= {"tag": tag, "result": result.to_dict(), "picture": self._encoded[1]}
        return JSONResponse(reply, headers=HEADERS)
