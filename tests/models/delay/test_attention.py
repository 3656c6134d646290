"""Equations 6 and 7 written plainly, a target and a head at a time, as the fast layer's oracle."""

import pytest
import torch

from duecast.models.delay.encoders import POSITION, Layer
from duecast.models.delay.variants import VARIANTS


def plain_bias(bias, head, target, source):
    rates = (bias.scales[head] * bias.step_size).exp() / 2 * bias.enabled
    gaps = target - source
    distances = [gap if place == POSITION else gap**2 for place, gap in enumerate(gaps)]
    return -sum(rate * distance for rate, distance in zip(rates, distances, strict=True))


def plain_attention(layer, target, place, history, history_places):
    """One target against the tokens that it may see."""
    keys, values, read = layer.key(history), layer.value(history), []
    for head, query in enumerate(layer.query(target).view(layer.heads, layer.size)):
        logits = [
            query @ key / layer.size**0.5 + plain_bias(layer.bias, head, place, source)
            for key, source in zip(keys, history_places, strict=True)
        ]
        nothing_here = torch.zeros(())  # a last logit, with no value
        read.append(torch.stack([*logits, nothing_here]).softmax(0)[:-1] @ values)
    return layer.feed_forward(target + layer.mix(torch.cat(read)))


@pytest.mark.parametrize("causal", [False, True], ids=["candidates", "history"])
@pytest.mark.parametrize(
    ("variant", "places"), [("default", 4), ("paper", 2), ("plain-transformer", 2)]
)
@torch.no_grad()
def test_the_fast_layer_is_plain_attention(variant, places, causal):
    torch.manual_seed(0)
    config, lengths, longest = VARIANTS[variant], (0, 1, 9), 9
    layer = Layer(config, places).eval()
    layer.bias.scales += 0.1 * torch.randn_like(layer.bias.scales)
    history = torch.randn(len(lengths), longest, config.width)
    history_places = torch.rand(places, len(lengths), longest)
    history_places[POSITION] = torch.arange(-longest, 0)
    if causal:
        targets, target_places = history, history_places
        visible = torch.ones(len(lengths), longest, longest).tril().bool()
    else:
        targets = torch.randn(len(lengths), 3, config.width)
        target_places = torch.rand(places, len(lengths), 3)
        visible = (torch.arange(longest) < torch.tensor(lengths)[:, None, None]).expand(-1, 3, -1)

    mask = torch.where(visible, 0.0, -torch.inf)
    fast = layer(targets, target_places, history, history_places, mask)
    for row in range(len(lengths)):
        for index, seen in enumerate(visible[row]):
            known = history[row, seen], history_places[:, row, seen].T
            plain = plain_attention(
                layer, targets[row, index], target_places[:, row, index], *known
            )
            torch.testing.assert_close(fast[row, index], plain, rtol=1e-4, atol=1e-5)
