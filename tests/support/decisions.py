from tests.support.events import draw, repay


def perfect_payer(user="u", last_day=200, limit=10_000):
    """Twenty debts of 1,000, one at a time, each repaid on its due day."""
    days = range(last_day - 620, last_day - 30, 31)
    return [
        event
        for day in days
        for event in (
            draw(f"t{day}", day, 1000, limit=limit, user=user),
            repay(f"t{day}", day + 30, user=user),
        )
    ]


def asking(request_id, amount, user="u", **more):
    return {
        "request_id": request_id,
        "user_id": user,
        "amount": str(amount),
        "terms_days": 30,
        **more,
    }
