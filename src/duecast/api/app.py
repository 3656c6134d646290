"""The HTTP API. A user's id is a query parameter: in a path, clients rewrite one such as `..`."""

from asyncio import to_thread, wrap_future
from importlib.metadata import version
from typing import Annotated, Any, cast

from fastapi import APIRouter, Depends, FastAPI, Query
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.staticfiles import StaticFiles
from pydantic import SecretStr

from duecast.api.access import BrowserHeaders, token_check
from duecast.api.batcher import RequestBatcher
from duecast.api.problems import Problem, answer_problems
from duecast.core.account import MAX_EVENTS
from duecast.queries.answers import Draw, Explanation, OpenTransactions, Score, UserId, WhatIf
from duecast.queries.explain import OPEN_PER_PAGE
from duecast.queries.output_index import Distribution, History, OutputIndex, Warnings
from duecast.queries.service import Queries

MAX_BODY_BYTES = 8192
MAX_PAGE = 100

Limit = Annotated[int, Query(ge=1, le=MAX_PAGE)]
_PROBLEMS: dict[int | str, dict[str, Any]] = {
    status: {"model": Problem, "description": meaning}
    for status, meaning in {
        401: "The token is missing or wrong",
        404: "The user has no account",
        410: "The user was erased",
        422: "A field is not valid",
        503: "A server is down: try again",
    }.items()
}


def make_app(
    queries: Queries, index: OutputIndex, hosts: list[str], token: SecretStr | None
) -> FastAPI:
    app = FastAPI(
        title="duecast",
        version=version("duecast"),
        description="Scores, their reasons, and what a new transaction would do. All read-only.",
        docs_url=None,  # both pages load scripts from elsewhere
        redoc_url=None,
        max_body_size=MAX_BODY_BYTES,
        generate_unique_id_function=lambda route: route.name,
    )
    guards = [Depends(token_check(token))] if token else []
    app.include_router(_routes(queries, index), dependencies=guards, responses=_PROBLEMS)
    app.mount("/", StaticFiles(packages=[("duecast.api", "console")], html=True))
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=hosts)
    app.add_middleware(BrowserHeaders)
    answer_problems(app)
    return app


def _routes(queries: Queries, index: OutputIndex) -> APIRouter:
    """The busy routes change threads themselves: FastAPI would do so twice for each request."""
    routes, batcher = APIRouter(prefix="/v1"), RequestBatcher(queries.answer_all)

    @routes.get("/score")
    async def score(user_id: UserId) -> Score:
        """A user's current score and its reasons."""
        return cast(Score, await wrap_future(batcher.ask(user_id)))

    @routes.get("/explanation")
    async def explanation(user_id: UserId) -> Explanation:
        """The score, the delay curve, the transactions that matter most, and the open ones."""
        return await to_thread(queries.explain, user_id)

    @routes.get("/open-transactions")
    async def open_transactions(
        user_id: UserId,
        offset: Annotated[int, Query(ge=0, le=MAX_EVENTS)] = 0,
        limit: Limit = OPEN_PER_PAGE,
    ) -> OpenTransactions:
        """What is owed, and what repaying each would do to the score."""
        return await to_thread(queries.open_transactions, user_id, offset, limit)

    @routes.post("/what-if")
    async def what_if(draw: Draw) -> WhatIf:
        """What if this user drew this amount on these terms now? The user needs no account."""
        if draw.max_p_late is None:
            return cast(WhatIf, await wrap_future(batcher.ask(draw)))
        return await to_thread(queries.what_if, draw)  # its search would hold the others up

    @routes.get("/score-history")
    def score_history(user_id: UserId) -> History:
        """The scores that were published for a user."""
        queries.account(user_id)  # the store knows of an erasure first
        return index.history(user_id)

    @routes.get("/distribution")
    def distribution() -> Distribution:
        """Users by their last published score."""
        return index.distribution()

    @routes.get("/warnings")
    def warnings(limit: Limit = 20) -> Warnings:
        """The newest warnings."""
        return index.warnings(limit)

    return routes
