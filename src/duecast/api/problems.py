"""Errors as HTTP answers, all of one shape."""

import structlog
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

from duecast.decisions.desk import NoDecisionError, RequestTakenError
from duecast.errors import DuecastError, InvalidEventError, UnavailableError
from duecast.queries.account_as_of import ErasedError, FutureDayError, NoAccountError
from duecast.queries.answers import Shape

log = structlog.get_logger()


class Problem(Shape):
    error: str
    field: str | None = None
    """The part of the request that is at fault."""


def answer_problems(app: FastAPI) -> None:
    @app.exception_handler(RequestValidationError)
    async def bad_request(_: Request, error: RequestValidationError) -> JSONResponse:
        first = error.errors()[0]
        field = next(part for part in reversed(first["loc"][:2]) if isinstance(part, str))
        field = field.encode(errors="replace").decode()  # JSON can name half a character
        return _answer(422, f"{field}: {first['msg']}", field)

    @app.exception_handler(HTTPException)
    async def refused(_: Request, error: HTTPException) -> JSONResponse:
        response = _answer(error.status_code, error.detail)
        response.headers.update(error.headers or {})
        return response

    @app.exception_handler(DuecastError)
    async def failed(_: Request, error: DuecastError) -> JSONResponse:
        if isinstance(error, NoAccountError | ErasedError):
            return _answer(410 if isinstance(error, ErasedError) else 404, str(error), "user_id")
        if isinstance(error, NoDecisionError | RequestTakenError):
            return _answer(
                404 if isinstance(error, NoDecisionError) else 409, str(error), "request_id"
            )
        if isinstance(error, FutureDayError):
            return _answer(422, str(error), "as_of")
        if isinstance(error, InvalidEventError):
            return _answer(422, str(error))
        log.error("a request failed", reason=str(error))
        return _answer(503 if isinstance(error, UnavailableError) else 500, str(error))


def _answer(status: int, error: str, field: str | None = None) -> JSONResponse:
    return JSONResponse(Problem(error=error, field=field).model_dump(), status)
