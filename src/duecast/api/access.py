"""Who may reach the API, and what a browser may do with its answers."""

from collections.abc import Awaitable, Callable, Sequence
from ipaddress import ip_address
from secrets import compare_digest
from typing import Annotated

from fastapi import Depends, HTTPException, Request
from fastapi.exceptions import RequestValidationError
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from pydantic import SecretStr
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from duecast.errors import DuecastError

_HEADERS = [
    (
        b"content-security-policy",
        b"default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        b"connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        b"require-trusted-types-for 'script'",
    ),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"no-referrer"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"cache-control", b"no-store"),
]
_bearer = HTTPBearer(
    auto_error=False, description="DUECAST_API_TOKEN reads, and DUECAST_DECISION_TOKEN also decides"
)


def url_host(host: str) -> str:
    return f"[{host}]" if ":" in host else host


def allowed_hosts(host: str, token: SecretStr | None) -> list[str]:
    """The Host headers to answer. On loopback any other is a web page rebinding its own name."""
    if _is_loopback(host):
        return ["localhost", "127.0.0.1", "[::1]", url_host(host)]
    if token is None:
        raise DuecastError(f"{host!r} is not a loopback address: set DUECAST_API_TOKEN to use it")
    return ["*"]


def token_check(
    allowed: Sequence[SecretStr | None], read_only: SecretStr | None = None
) -> Callable[..., Awaitable[None]]:
    async def check(sent: Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)]) -> None:
        def is_sent(token: SecretStr | None) -> bool:
            expected = token.get_secret_value().encode() if token else None
            return bool(sent and expected and compare_digest(sent.credentials.encode(), expected))

        if any(map(is_sent, allowed)):
            return
        if is_sent(read_only):
            raise HTTPException(403, "this token only reads: send DUECAST_DECISION_TOKEN")
        message = "send the API's token as `Authorization: Bearer TOKEN`"
        raise HTTPException(401, message, {"WWW-Authenticate": "Bearer"})

    return check


async def refuse_unknown_parameters(request: Request) -> None:
    """One that is misspelt, or given twice, would be ignored in silence."""
    known = {each.alias for each in request.scope["route"].dependant.query_params}
    given = [name for name, _ in request.query_params.multi_items()]
    for name in given:
        if name not in known or given.count(name) > 1:
            fault = "given more than once" if name in known else "not a parameter of this request"
            raise RequestValidationError([{"loc": ("query", name), "msg": fault}])


class BrowserHeaders:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS]
            await send(message)

        await self._app(scope, receive, send_with_headers)


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:  # any other name could resolve to anything
        return host == "localhost"
