"""The HTTP API. A user's id is a query parameter: in a path, clients rewrite one such as `..`."""

from asyncio import to_thread, wrap_future
from datetime import date
from importlib.metadata import version
from typing import Annotated, Any, cast

from fastapi import APIRouter, Depends, FastAPI, Query
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.staticfiles import StaticFiles
from pydantic import SecretStr

from duecast.api.access import BrowserHeaders, refuse_unknown_parameters, token_check
from duecast.api.batcher import RequestBatcher
from duecast.api.book_routes import MAX_PAGE, book_routes
from duecast.api.problems import Problem, answer_problems
from duecast.core.account import MAX_EVENTS
from duecast.decisions.answers import DecisionAnswer, DecisionRequest, RecentDecisions, RequestId
from duecast.decisions.desk import Desk
from duecast.queries.answers import Draw, Explanation, OpenTransactions, Score, UserId, WhatIf
from duecast.queries.explain import OPEN_PER_PAGE
from duecast.queries.output_index import OutputIndex
from duecast.queries.service import Queries

MAX_BODY_BYTES = 8192

AsOf = Annotated[date | None, Query(description="A past day, from what was known then.")]
_PROBLEMS: dict[int | str, dict[str, Any]] = {
    status: {"model": Problem, "description": meaning}
    for status, meaning in {
        401: "The token is missing or wrong",
        403: "The token only reads",
        404: "There is no such account or decision",
        409: "The request's id is taken",
        410: "The user was erased",
        422: "A field is not valid",
        503: "A server is down: try again",
    }.items()
}


def make_app(
    queries: Queries,
    desk: Desk,
    index: OutputIndex,
    hosts: list[str],
    token: SecretStr | None,
    decision_token: SecretStr | None,
) -> FastAPI:
    app = FastAPI(
        title="duecast",
        version=version("duecast"),
        description="Credit decisions, scores and their reasons, and the book.",
        docs_url=None,  # both pages load scripts from elsewhere
        redoc_url=None,
        max_body_size=MAX_BODY_BYTES,
        generate_unique_id_function=lambda route: route.name,
    )
    reader = token and token_check([token, decision_token])
    decider = (token or decision_token) and token_check([decision_token], read_only=token)
    for routes, check in (
        (_user_routes(queries, desk), reader),
        (book_routes(queries, index), reader),
        (_decision_routes(desk), decider),
    ):
        guards = [Depends(each) for each in (check, refuse_unknown_parameters) if callable(each)]
        app.include_router(routes, prefix="/v1", dependencies=guards, responses=_PROBLEMS)
    app.mount("/", StaticFiles(packages=[("duecast.api", "console")], html=True))
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=hosts)
    app.add_middleware(BrowserHeaders)
    answer_problems(app)
    return app


def _user_routes(queries: Queries, desk: Desk) -> APIRouter:
    """The busy routes change threads themselves: FastAPI would do so twice for each request."""
    routes, batcher = APIRouter(), RequestBatcher[str | Draw](queries.answer_all)

    @routes.get("/score")
    async def score(user_id: UserId, as_of: AsOf = None) -> Score:
        """A user's score and its reasons."""
        if as_of:
            return await to_thread(queries.score, user_id, as_of)
        return cast(Score, await wrap_future(batcher.ask(user_id)))

    @routes.get("/explanation")
    async def explanation(user_id: UserId, as_of: AsOf = None) -> Explanation:
        """The score, the delay curve, the transactions that matter most, and the open ones."""
        return await to_thread(queries.explain, user_id, as_of=as_of)

    @routes.get("/open-transactions")
    async def open_transactions(
        user_id: UserId,
        offset: Annotated[int, Query(ge=0, le=MAX_EVENTS)] = 0,
        limit: Annotated[int, Query(ge=1, le=MAX_PAGE)] = OPEN_PER_PAGE,
        as_of: AsOf = None,
    ) -> OpenTransactions:
        """What is owed, and what repaying each would do to the score."""
        return await to_thread(queries.open_transactions, user_id, offset, limit, as_of)

    @routes.post("/what-if")
    async def what_if(draw: Draw) -> WhatIf:
        """What if this user drew this amount on these terms now? It holds nothing."""
        return cast(WhatIf, await wrap_future(batcher.ask(draw)))

    @routes.get("/decisions")
    def decision(request_id: RequestId, user_id: UserId) -> DecisionAnswer:
        """As it was given."""
        return DecisionAnswer.model_validate(desk.find(user_id, request_id))

    @routes.get("/recent-decisions")
    def recent_decisions(user_id: UserId) -> RecentDecisions:
        """A user's last decisions."""
        return RecentDecisions(
            decisions=list(map(DecisionAnswer.model_validate, desk.recent(user_id)))
        )

    return routes


def _decision_routes(desk: Desk) -> APIRouter:
    routes, batcher = APIRouter(), RequestBatcher(desk.decide_all)

    @routes.post("/decisions")
    async def decide(request: DecisionRequest) -> DecisionAnswer:
        """May this user draw this amount now? An approval holds it."""
        return DecisionAnswer.model_validate(await wrap_future(batcher.ask(request)))

    @routes.delete("/holds", status_code=204)
    def release_hold(request_id: RequestId, user_id: UserId) -> None:
        """Release an approval that will not be drawn."""
        desk.release(user_id, request_id)

    return routes
