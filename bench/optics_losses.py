"""What a wrong answer of each regression costs, judged by a Wiener filter in bands of frequency. Needs PyTorch.

A loss takes the regression's answers, a guess from each edge alone, and the examples. It gives the decibels that the
answers lose, and the cost to minimise. The guesses are not used later, but they teach far quicker than the answers do.
"""

import math

import torch
from torch.nn.functional import binary_cross_entropy_with_logits as surprise

from fastsr.estimate.optics.lens import ANSWERS, KINDS, TYPICAL_OPTICS, Lens, lens_of_kind

PROBES = torch.tensor([0.07, 0.12, 0.18, 0.26, 0.36, 0.5])  # cycles per low-res pixel
_GRACE = 0.6  # an edge-aware prior acts like this share of the noise
_MODEL_ERROR = 2 / 255  # what a real solve gets wrong even with the right blur
_PULL = 8  # toward the true response, for where the loss is flat
_FEES = torch.tensor([0, 0.2, 0.27])  # decibels that each kind of lens must earn, since it is slower
# How much more than the rest these lenses count: a round Gaussian, one that is typical too, and a clearly long one.
_PLAIN, _TYPICAL, _LONG = 6.0, 10.0, 3.5
_GUESSES, _WHOLE, _MERIT, _DIRECTION = 1.0, 2.0, 0.2, 8.0
_PRACTICE = torch.tensor([0.05, 0.15, 0.15])
_CRISP = 0.88  # share of the scenes that count as crisp, by each of two measures
_FALSE_ALARM = 2.0  # what undoing a curve that was never there costs, relative to missing one


def with_summaries(data):
    """With what the losses need of the examples and is the same for every answer."""
    down, across, scale = data["down"], data["across"], data["scale"][:, None]
    radii, angles = torch.hypot(down, across), 2 * torch.atan2(down, across)
    area = torch.sinc(down) / torch.sinc(down / scale) * torch.sinc(across) / torch.sinc(across / scale)
    data = data | {"area": area, "noise": _GRACE * data["noise"] + 1e-12}

    nearness = torch.exp(-(((radii[..., None] / PROBES - 1) / 0.22) ** 2)) * (data["share"][..., None] > 0) + 1e-12
    harmonics = torch.stack([torch.ones_like(angles), 2 * angles.cos(), 2 * angles.sin()], 1)
    data["profile"] = harmonics * data["response"][:, None] @ (nearness / nearness.sum(1, keepdim=True))
    means = data["profile"][:, :1].clip(0.03, 0.85)
    data["direction"] = (data["profile"][:, 1:].sum(2) / (means * means.log()).sum(2)).clip(-1.5, 1.5)

    telling = (radii > 0.03) & (radii < 0.4)
    variances = torch.where(telling, -(data["response"] / area).clip(1e-30).log() / radii**2, torch.nan)
    is_plain = (variances - variances.nanmean(1, keepdim=True)).abs().nanmean(1) < 0.01
    is_typical = is_plain & ((variances.nanmean(1).sqrt() / (2**0.5 * math.pi) - TYPICAL_OPTICS).abs() < 0.07)
    is_long = (data["direction"].norm(dim=1) > 0.35) & (data["response"].amin(1) > -0.03)
    weight = torch.stack([_PLAIN * is_plain, _TYPICAL * is_typical, _LONG * is_long]).amax(0).clip(1)
    data["weight"] = weight / weight.mean()

    emphasis = data["share"] * (radii < 0.55) / (radii**2 + 0.01)
    gains, least = _wiener(data["response"], data)
    stake = (gains**2 * data["bend"] * data["share"]).sum(1) / least
    return data | {"emphasis": emphasis / emphasis.sum(1, keepdim=True), "least": least, "stake": stake}


def crisp_scenes(data):
    """Without the scenes that are soft all over. They would teach to leave softness be, which no viewer wants."""
    frequencies = torch.hypot(data["down"], data["across"])
    bands = torch.stack([data["share"] * ((frequencies / middle - 1).abs() < 0.22) for middle in (0.08, 0.22, 0.42)])
    powers = (bands * data["power"]).sum(2) / bands.sum(2)
    falls = powers[:-1] / powers[1:]
    is_crisp = (falls < falls.nanquantile(_CRISP, 1, keepdim=True)).all(0)
    return {key: each[is_crisp] for key, each in data.items()}


def optics_loss(answers, direction, guesses, data, in_earnest):
    """Every kind of lens learns from the examples that it is chosen for, and from those that it should have been."""
    mean, swing = data["profile"][:, :1], data["directions"] @ data["profile"][:, 1:]
    schooling = _GUESSES * _misses(guesses, mean + swing) + _WHOLE * _misses(answers[:, ANSWERS:], mean[:, 0])
    schooling = schooling + _DIRECTION * (((direction - data["direction"]) ** 2).sum(1) + 0.1).sqrt()
    if not in_earnest:
        return None, schooling

    assumed = torch.stack([_response(lens_of_kind(kind, answers, direction), data) for kind in range(len(KINDS))])
    lost = 10 * torch.log10(_wiener(assumed, data)[1] / data["least"]).T
    astray = ((assumed - data["response"]) ** 2 * data["emphasis"]).sum(-1).T
    costs = _discounted(lost) + _PULL * astray + _FEES
    merits = answers[:, : len(KINDS)]
    gains = (costs[:, :1] - costs).detach()
    shares = (4 * merits.detach()).softmax(1) + 0.3 * (3 * gains).softmax(1) + _PRACTICE
    cost = (shares * costs + _MERIT * (merits - gains.clip(-3)) ** 2).sum(1)
    return lost.gather(1, merits.argmax(1, keepdim=True))[:, 0], data["weight"] * cost + schooling


def _misses(guesses, responses):
    """The surprise of a Laplace distribution."""
    values, doubts = guesses.chunk(2, -1)
    return ((0.3 * values + 0.5 - responses).abs() * torch.exp(2.5 - doubts) + doubts).flatten(1).mean(1)


def transfer_loss(answers, _, guesses, data, in_earnest):
    """The first answer is the log odds of the share of the correction for linear light."""
    truth = data["in_linear_light"]
    lost = 10 * torch.log10(1 + 3 * data["stake"] * (answers[:, 0].sigmoid() - truth) ** 2)
    whole = surprise(answers[:, 0], truth, reduction="none")
    each = surprise(guesses[..., 0], truth[:, None].expand(guesses.shape[:2]), reduction="none").mean(1)
    return lost, torch.where(truth > 0, 1, _FALSE_ALARM) * (
        in_earnest * _discounted(lost) + whole
    ) + 3 * _GUESSES * each


def _discounted(lost):
    """Large losses count for less, or scenes that mislead would set the answer."""
    return 2 * torch.asinh(lost / 2)


def _response(lens, data):
    """Of the PSF that `lens_psf` would make, in each band."""
    down, across = data["down"], data["across"]
    has = Lens(*map(torch.is_tensor, lens))
    lens = Lens(*(part[:, None] if torch.is_tensor(part) else part for part in lens))
    exponent = lens.down * down**2 + lens.across * across**2
    if has.slant:
        exponent = (exponent + lens.slant * (2 * down * across)).clip(0)
    gains = data["area"] * torch.exp((-2 * math.pi**2 * exponent).clip(-20))
    for frequency in (down, across) if has.halo else ():
        gains = gains * (1 + lens.halo * (torch.exp((-2 * math.pi**2 * frequency**2 * lens.spread).clip(-20)) - 1))
    return gains


def _wiener(assumed, data):
    """The gains of a Wiener filter that assumes this response, and its mean squared error."""
    power, noise = data["power"], data["noise"]
    gains = assumed / (assumed**2 + noise / (power + 1e-12))
    errors = (1 - gains * data["response"]) ** 2 * power + gains**2 * noise
    return gains, (errors * data["share"]).sum(-1) + _MODEL_ERROR**2
