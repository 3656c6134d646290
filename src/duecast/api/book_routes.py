"""The whole book, from what the stream has published."""

import csv
from collections.abc import Iterator
from io import StringIO
from itertools import batched
from typing import Annotated, Literal

from fastapi import APIRouter, Query
from fastapi.responses import StreamingResponse

from duecast.core.aging import Status
from duecast.core.cells import as_text_cell
from duecast.core.events import MAX_ID_LENGTH
from duecast.core.warnings import Severity
from duecast.queries.answers import UserId
from duecast.queries.book_answers import (
    Debtor,
    Distribution,
    History,
    Portfolio,
    Users,
    Warnings,
    Worklist,
    WorklistOrder,
)
from duecast.queries.output_index import OutputIndex
from duecast.queries.service import Queries

MAX_PAGE = 100

Limit = Annotated[int, Query(ge=1, le=MAX_PAGE)]
Offset = Annotated[int, Query(ge=0, le=10**9)]
Search = Annotated[str, Query(max_length=MAX_ID_LENGTH, description="Part of a user's id.")]
Currency = Annotated[str, Query(pattern="^[A-Z]{3}$")]


def book_routes(queries: Queries, index: OutputIndex) -> APIRouter:
    routes = APIRouter()

    @routes.get("/score-history")
    def score_history(user_id: UserId) -> History:
        """The scores that were published for a user."""
        queries.account(user_id)  # the store knows of an erasure first
        return index.history(user_id)

    @routes.get("/distribution")
    def distribution() -> Distribution:
        """Users by their last published score."""
        return index.distribution()

    @routes.get("/portfolio")
    def portfolio() -> Portfolio:
        """What is owed in each currency, by how far past due its user is."""
        return index.portfolio()

    @routes.get("/users")
    def users(search: Search = "", offset: Offset = 0, limit: Limit = 20) -> Users:
        """Find users by part of their id, in any case."""
        return index.users(search, offset, limit)

    @routes.get("/worklist")
    def worklist(
        currency: Currency,
        search: Search = "",
        status: Status | None = None,
        order: WorklistOrder = "at_risk",
        reverse: bool = False,
        offset: Offset = 0,
        limit: Limit = 20,
    ) -> Worklist:
        """Those who owe in one currency, the worst first."""
        return index.worklist(currency, search, status, order, reverse, offset, limit)

    @routes.get("/worklist.csv", response_class=StreamingResponse)
    def worklist_file(
        currency: Currency,
        search: Search = "",
        status: Status | None = None,
        order: WorklistOrder = "at_risk",
        reverse: bool = False,
    ) -> StreamingResponse:
        """All of it."""
        rows = index.debtors(currency, search, status, order, reverse)
        headers = {"Content-Disposition": 'attachment; filename="worklist.csv"'}
        return StreamingResponse(_as_csv(rows), media_type="text/csv", headers=headers)

    @routes.get("/warnings")
    def warnings(
        limit: Limit = 20,
        offset: Offset = 0,
        search: Search = "",
        kind: Annotated[str | None, Query(max_length=64)] = None,
        severity: Severity | None = None,
        state: Literal["standing", "cleared"] | None = None,
    ) -> Warnings:
        """The newest warnings."""
        return index.warnings(limit, offset, search, kind, severity, state)

    return routes


def _as_csv(rows: list[tuple[object, ...]]) -> Iterator[str]:
    for some in batched([tuple(Debtor.model_fields), *rows], 5000, strict=False):
        csv.writer(text := StringIO()).writerows(
            (as_text_cell(str(row[0])), *row[1:]) for row in some
        )
        yield text.getvalue()
