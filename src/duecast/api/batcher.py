"""One thread that answers, all together, the questions that came while it was busy."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

MOST_AT_ONCE = 64


class RequestBatcher[Asked]:
    def __init__(self, answer_all: Callable[[list[Asked]], list[Any]]) -> None:
        """`answer_all` gives an answer or an exception for each question, or raises for all."""
        self._answer_all, self._thread = answer_all, ThreadPoolExecutor(1)
        self._waiting: deque[tuple[Asked, Future[Any]]] = deque()

    def ask(self, question: Asked) -> Future[Any]:
        future: Future[Any] = Future()
        self._waiting.append((question, future))
        self._thread.submit(self._work)
        return future

    def _work(self) -> None:
        taken = [self._waiting.popleft() for _ in range(min(len(self._waiting), MOST_AT_ONCE))]
        wanted = [each for each in taken if each[1].set_running_or_notify_cancel()]
        try:
            answers = self._answer_all([question for question, _ in wanted]) if wanted else []
        except Exception as error:
            answers = [error] * len(wanted)
        for (_, future), answer in zip(wanted, answers, strict=True):
            if isinstance(answer, Exception):
                future.set_exception(answer)
            else:
                future.set_result(answer)
