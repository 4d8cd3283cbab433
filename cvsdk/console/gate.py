"""Who may use the console, and what a browser may do with its answers. `cvsdk.web` has checked Host and Origin."""

import hmac
import secrets

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from cvsdk.web.access import Access, bearer_token

POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data: blob:; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)
HEADERS = {
    "Cache-Control": "no-cache",
    "Content-Security-Policy": POLICY,
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Gate:
    """ASGI middleware. The pages' own files hold no data and need no key: they include the form that asks for it.

    An <img> or a download cannot carry a header, so the page trades the key for a cookie. Its value is
    random, and is worth nothing on the clouds' routes or after a restart.
    """

    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app = app
        self._access = access
        self._session = secrets.token_urlsafe()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        await (self._answer(Request(scope)) or self._app)(scope, receive, send_with_headers)

    def _answer(self, request: Request) -> Response | None:
        api = f"{request.scope['root_path']}/api/"
        if not request.scope["path"].startswith(api):
            return None
        # Another site's <img> or link sends no Origin, and could still make us check or export a dataset.
        if request.headers.get("sec-fetch-site") not in (None, "none", "same-origin"):
            return JSONResponse({"message": "The console answers only its own pages."}, 403)
        # Browsers share cookies among a host's ports, so each console needs a name of its own.
        cookie = f"cvsdk-{request.scope['server'][1]}"
        has_key = self._access.accepts_key(bearer_token(request.headers.get("authorization")))
        if has_key and request.scope["path"] == f"{api}session":
            response = JSONResponse(None)
            secure = request.scope["scheme"] == "https"
            response.set_cookie(cookie, self._session, path=api, secure=secure, httponly=True, samesite="strict")
            return response
        if has_key or hmac.compare_digest(request.cookies.get(cookie, "").encode(), self._session.encode()):
            return None
        return JSONResponse({"message": "This console needs its key."}, 401)
