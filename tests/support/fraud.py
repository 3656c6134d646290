"""Payments, reports and a fraud model that trains in seconds."""

from datetime import timedelta
from decimal import Decimal

from duecast.ledger.simulate_payments import START, simulate_payments
from duecast.models.fraud.config import EncoderConfig, FraudConfig
from duecast.schemas.records import FraudReport, Transaction

FIELDS = ("device", "terminal")
LABEL_DELAY = timedelta(days=2)
QUICK = FraudConfig(
    EncoderConfig(histories=500, updates=20), max_examples=2_000, updates=30, head_updates=90
)


def at(day):
    return START + timedelta(days=day)


def payment(number, day=0, amount=10, user="u", **attributes):
    return Transaction(
        f"t{number}", user, at(day), Decimal(amount), "EUR", attributes=attributes
    ).to_event()


def report(number, day=0, user="u", amount=None, **attributes):
    return FraudReport(f"t{number}", user, at(day), attributes=attributes, amount=amount).to_event()


def quick_plan(**changes):
    from duecast.models.fraud.train import Plan

    return Plan(**{"fields": FIELDS, "label_delay": LABEL_DELAY, "config": QUICK} | changes)


def train_quick_model(folder):
    from duecast.models.fraud.train import train_fraud_model

    train_fraud_model(simulate_payments(300, days=40, seed=1), quick_plan(), folder)
    return folder
