"""The TRUST-SCF paper's score (Eq. 14 to 17)."""

DEFAULT_CAP = 300
NEWCOMER_SCORE = 500


def score_of(risk: float, in_default: bool = False) -> int:
    """With the bounds of Eq. 17 fixed at raw scores of 0 and 1."""
    score = round(1000 * ((2 - risk) ** 10 - 1) / 1023) if risk < 1 else 0
    return DEFAULT_CAP if in_default and score > DEFAULT_CAP else score


def risk_of(score: float) -> float:
    return float(2 - (1 + 1023 * score / 1000) ** 0.1)


NEWCOMER_RISK = risk_of(NEWCOMER_SCORE)
