"""A simulated book that is exported every night, and in which things are put right."""

import random
from dataclasses import dataclass, field
from datetime import date, timedelta

FIRST_NIGHT = date(2024, 7, 1)


@dataclass
class Invoice:
    user: str
    number: int
    created: date
    due: date
    amount: int
    payments: dict = field(default_factory=dict)  # by id, the day and amount
    void: bool = False

    @property
    def paid(self):
        return sum(amount for _, amount in self.payments.values())


class Book:
    """Its exports show payments by `dates`, `balances`, or rows `named` or `unnamed`."""

    def __init__(self, seed, shape, users=12):
        self._rng, self._shape, self.today = (
            random.Random(seed),
            shape,
            FIRST_NIGHT - timedelta(200),
        )
        self.invoices, self._payment_count = [], 0
        self._limits = {f"user {number}": 2000 for number in range(users)}
        while self.today < FIRST_NIGHT:
            self._trade()

    def next_day(self):
        rng = self._rng
        self._trade()
        for invoice in rng.sample(self.invoices, 4):
            match rng.choice(["bounce", "void", "amount", "created", "paid on", "due", "limit"]):
                case "bounce" if invoice.payments:
                    invoice.payments.popitem()
                case "void" if not invoice.payments:
                    invoice.void = not invoice.void
                case "amount" if not invoice.payments:
                    invoice.amount += rng.choice([-5, 40])
                case "created":
                    invoice.created -= timedelta(3)
                case "paid on" if invoice.payments:
                    key, (day, amount) = next(iter(invoice.payments.items()))
                    invoice.payments[key] = max(day - timedelta(9), invoice.created), amount
                case "due":  # a later one on an overdue debt would be an extension
                    is_early = invoice.due > self.today
                    invoice.due = max(
                        invoice.due + timedelta(7 if is_early else -2), invoice.created
                    )
                case "limit":
                    self._limits[invoice.user] = rng.choice([500, 3000, 8000])

    def export(self, folder):
        """Returns the arguments that read it."""
        shape, ledger, payments = self._shape, folder / "ledger.csv", folder / "payments.csv"
        extra = {"dates": ",date paid", "balances": ",date paid,balance"}.get(shape, "")
        lines, paid = [f"customer,invoice,date,due date,amount,limit,status{extra}"], []
        for each in self.invoices:
            last = max((day for day, _ in each.payments.values()), default="")
            cells = [each.user, each.number, each.created, each.due, each.amount]
            cells += [self._limits[each.user], "void" if each.void else ""]
            cells += {"dates": [last], "balances": [last, each.amount - each.paid]}.get(shape, [])
            lines.append(",".join(map(str, cells)))
            for key, (day, amount) in each.payments.items():
                names = f"{each.number},p{key}" if shape == "named" else ","
                paid.append(f"{each.user},{day},{amount},{names}")
        self._rng.shuffle(paid)
        ledger.write_text("\n".join(lines) + "\n")
        payments.write_text(
            "\n".join(["user_id,paid_at,amount,transaction_id,payment_id", *paid]) + "\n"
        )
        return [ledger, *["--payments", payments] * (not extra)]

    def _trade(self):
        rng = self._rng
        self.today += timedelta(1)
        for user in self._limits:
            if rng.random() < 0.06:
                due, amount = self.today + timedelta(rng.choice([14, 30])), rng.randrange(100, 900)
                self.invoices.append(Invoice(user, len(self.invoices), self.today, due, amount))
        for each in self.invoices:
            chance = 0.2 if self.today >= each.due and each.number % 9 else 0.005
            if not each.void and (left := each.amount - each.paid) and rng.random() < chance:
                amount = (
                    left if self._shape == "dates" else rng.choice([left, left, (left + 1) // 2])
                )
                day = max(self.today - timedelta(rng.choice([0, 0, 4])), each.created)
                self._payment_count += 1
                each.payments[self._payment_count] = day, amount
