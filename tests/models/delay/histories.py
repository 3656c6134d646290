"""Books and model inputs for the model's tests."""

import torch

from duecast.core import profile
from duecast.core.tokenizer import delay_row
from duecast.core.tokens import OPEN_WINDOW, SETTLED_WINDOW
from tests.support.events import UTC_CALENDAR, draw, repay


def profile_of(settled, unpaid=0):
    """`settled` holds (utilization, delay) pairs, a draw every 20 days. Unpaid draws follow."""
    events = []
    for index, (utilization, delay) in enumerate(settled):
        events.append(draw(f"s{index}", 20 * index, round(1000 * utilization, 2)))
        events.append(repay(f"s{index}", 20 * index + 30 + delay))
    events += [draw(f"o{index}", 20 * len(settled) + 5 * index) for index in range(unpaid)]
    return profile.profile_of(sorted(events, key=lambda event: event.order), UTC_CALENDAR)


def row_with(settled, unpaid=0):
    book = profile_of(
        [(0.1 + index % 9 / 10, index * 7 % 40 - 10) for index in range(settled)], unpaid
    )
    debt = book.open(draw("new", 20 * settled + 100, 450), UTC_CALENDAR)
    return delay_row(book, debt.created_local_us, debt)


def rows_of_every_length():
    """Empty, open debts only, short, and more than the windows hold."""
    sizes = (0, 0), (0, 2), (1, 0), (6, 3), (SETTLED_WINDOW + 5, OPEN_WINDOW + 2)
    return [row_with(settled, unpaid) for settled, unpaid in sizes]


def run(model, inputs):
    with torch.no_grad():
        return model(*map(torch.from_numpy, inputs)).numpy()
