"""Small batches sent to the model as one, because a call costs more than its rows."""

from collections.abc import Sequence

import numpy as np

from duecast.engine.ports import Predictor
from duecast.models.delay.inputs import DelayInputs
from duecast.models.kind import Floats

CANDIDATES_WORTH_A_CALL = 1500


def predict_merging_small(predictor: Predictor, batches: Sequence[DelayInputs]) -> list[Floats]:
    """The same answers as `predictor.predict(batches)`."""
    shapes = [batch.candidates.shape[:2] for batch in batches]
    rows = sum(count for count, _ in shapes)
    if len(batches) < 2 or rows * max(width for _, width in shapes) > CANDIDATES_WORTH_A_CALL:
        return predictor.predict(batches)
    tokens, lengths, context, candidates = zip(*batches, strict=True)
    joined = _padded(tokens), np.concatenate(lengths), np.concatenate(context), _padded(candidates)
    [delays] = predictor.predict([DelayInputs(*joined)])
    answers, start = [], 0
    for count, width in shapes:
        answers.append(delays[start : start + count, :width])
        start += count
    return answers


def _padded(parts: Sequence[Floats]) -> Floats:
    width = max(part.shape[1] for part in parts)
    joined, start = np.zeros((sum(map(len, parts)), width, parts[0].shape[2]), np.float32), 0
    for part in parts:
        joined[start : start + len(part), : part.shape[1]] = part
        start += len(part)
    return joined
