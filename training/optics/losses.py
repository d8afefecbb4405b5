"""What a wrong prediction costs. A lens is judged by the error of a Wiener filter, in bands of frequency.

A loss takes a network's outputs, an auxiliary prediction from each edge alone, and a batch. The auxiliary predictions
are not used later, but they teach far quicker than the outputs do.
"""

import math

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from fastsr.estimate.optics.camera import ROUNDING
from fastsr.estimate.optics.features import CONDITIONS
from fastsr.estimate.optics.lens import KINDS, OUTPUTS, TYPICAL_OPTICS, Lens, lens_of_kind

Batch = dict[str, Tensor]

PROBES = torch.tensor([0.07, 0.12, 0.18, 0.26, 0.36, 0.5])  # cycles per low-res pixel
_NOISE_SHARE = 0.6  # an edge-aware prior acts like this share of the noise
_REPEATED = 1.4  # and sharpens errors that the frames share, as if they had this many times their power
_MODEL_ERROR = 2 / 255  # what a real solve gets wrong even with the right blur
# Pairs are for a usual example and for a risky one, which is finished or has no edges.
_HARM = 1.0, 1.7  # further weight of each decibel by which a picture ends worse than if no blur were undone
_DISTANCE = 45.0, 3.0  # to the target response. It draws toward the median of the lenses that would look alike
_FEES = torch.tensor([0, 0.5, 0.6])  # decibels by which each kind of lens must be better, since it is slower
_DARK_FEES = torch.tensor([0, 0.8, 0])  # and more for a dark halo in a picture that was not finished
# The weight of examples with a round Gaussian lens, a typical or perfect one too, a long one, and finishing.
_PLAIN, _TYPICAL, _LONG, _FINISHED = 8.0, 16.0, 4.0, 5.0
_RISKY = 4  # times that, of a risky example
_SOFT = 0.3  # and of a scene that was made softer than most photographs are
_EDGELESS = 1.33  # `sparsity` of the slopes
_GOOD, _HELD_JITTER = 3.5, 0.07  # decibels that a start may lose and still be the target; and up to which jitter
_EACH_EDGE, _WHOLE, _SCORE, _DIRECTION = 1.0, 2.0, 0.2, 8.0  # weights of the auxiliary losses
_EXPLORATION = torch.tensor([0.05, 0.15, 0.15])  # share of every example that each kind of lens learns from
_WIDEST = 2.4  # sigma; undoing more rings
_SMALL = 32, 56  # sides of a view too small to tell a soft lens from a soft scene, and of one that is large enough
FALSE_ALARM = 2.0  # log of what undoing a curve that was never there costs, over missing one


def with_targets(data: Batch) -> Batch:
    """With what the lens's loss needs of the examples and is the same for every prediction."""
    down, across, scale = data["down"], data["across"], data["scale"][:, None]
    radii, angles = torch.hypot(down, across), 2 * torch.atan2(down, across)
    area = torch.sinc(down) / torch.sinc(down / scale) * torch.sinc(across) / torch.sinc(across / scale)
    data = data | {"noise": _NOISE_SHARE * data["noise"] + 1e-12}
    bell = torch.exp(-2 * (math.pi * radii) ** 2 * (1 - scale**-2) / 12)
    data["fixed"] = area.lerp(bell, ROUNDING) * torch.exp(-2 * (math.pi * radii) ** 2 * _variance_left(data)[:, None])
    data["target"], data["is_held"] = data["response"], torch.zeros(len(area))

    nearness = torch.exp(-(((radii[..., None] / PROBES - 1) / 0.22) ** 2)) * (data["share"][..., None] > 0) + 1e-12
    harmonics = torch.stack([torch.ones_like(angles), 2 * angles.cos(), 2 * angles.sin()], 1)
    data["profile"] = harmonics * data["response"][:, None] @ (nearness / nearness.sum(1, keepdim=True))
    means = data["profile"][:, :1].clip(0.03, 0.85)
    data["direction"] = (data["profile"][:, 1:].sum(2) / (means * means.log()).sum(2)).clip(-1.5, 1.5)

    telling = (radii > 0.1) & (radii < 0.4)
    variances = torch.where(telling, -(data["response"] / area).clip(1e-30).log() / radii**2, torch.nan)
    is_plain = (variances - variances.nanmean(1, keepdim=True)).abs().nanmean(1) < 0.1
    is_typical = is_plain & (((data["width"] - TYPICAL_OPTICS).abs() < 0.07) | (data["width"] < 0.08))
    is_long = (data["direction"].norm(dim=1) > 0.35) & (data["response"].amin(1) > -0.03)
    is_edgeless = _condition(data, "sparsity") < _EDGELESS
    is_typical &= ~is_edgeless
    weights = _PLAIN * is_plain, _TYPICAL * is_typical, _LONG * is_long, _FINISHED * data["is_finished"]
    weight = torch.stack(weights).amax(0).clip(3) * data["size"].clip(56, 104)  # large views are slow to simulate
    weight = weight * torch.where(data["softness"] > 0.45, _SOFT, 1)
    data["is_risky"] = is_edgeless | (data["is_finished"] > 0)

    emphasis = data["share"] * (radii < 0.55) / (radii**2 + 0.01)
    data |= {"least": _wiener_error(data["response"], data), "blurred": _wiener_error(torch.ones_like(area), data)}
    return data | {"weight": weight / weight.mean(), "emphasis": emphasis / emphasis.sum(1, True)}


def held_to(predictions: tuple[Tensor, ...], data: Batch) -> Batch:
    """With an earlier network's lens as the target wherever that is good, so that a further fit forgets little."""
    outputs, direction = predictions
    assumed = _responses(outputs, direction, data)[outputs[:, : len(KINDS)].argmax(1), torch.arange(len(outputs))]
    is_new = _condition(data, "sparsity") < _EDGELESS
    is_new |= (data["is_finished"] > 0) & (_condition(data, "jitter") > _HELD_JITTER + 0.02)
    is_held = (_wiener_error(assumed, data) - data["least"] < _GOOD) & ~is_new
    target = torch.where(is_held[:, None], assumed, data["target"])
    weight = torch.where(is_held, data["weight"].clip(1), data["weight"])
    return data | {"target": target, "weight": weight, "is_held": is_held, "is_risky": data["is_risky"] & ~is_held}


def _condition(data: Batch, name: str) -> Tensor:
    return data["overall"][:, CONDITIONS.index(name) - len(CONDITIONS)].float().exp()


def _variance_left(data: Batch) -> Tensor:
    """The part of a wide lens that is to stay in the result: it may be the scene's own, and rings even if it is not."""
    width, size = data["width"], ((data["size"] - _SMALL[0]) / (_SMALL[1] - _SMALL[0])).clip(0, 1)
    undone = torch.minimum(width / (1 + (width / _WIDEST) ** 3) ** (1 / 3), TYPICAL_OPTICS + 0.1 + _WIDEST * size)
    return width**2 - undone**2


def optics_loss(outputs: Tensor, direction: Tensor, auxiliary: Tensor, data: Batch, warming_up: bool) -> Tensor:
    """Every kind of lens learns from the examples that it is chosen for, and from those that it should have been."""
    mean, swing = data["profile"][:, :1], data["directions"] @ data["profile"][:, 1:]
    loss = _EACH_EDGE * _laplace(auxiliary, mean + swing) + _WHOLE * _laplace(outputs[:, OUTPUTS:], mean[:, 0])
    loss = loss + _DIRECTION * (((direction - data["direction"]) ** 2).sum(1) + 0.1).sqrt()
    if warming_up:
        return loss

    assumed = _responses(outputs, direction, data)
    errors = _wiener_error(assumed, data)
    lost, harm = (errors - data["least"]).T, (errors - data["blurred"]).T.clip(0)
    distance = (((assumed - data["target"]) ** 2 * data["emphasis"]).sum(-1).T + 3e-5).sqrt()
    is_dark = lens_of_kind(KINDS.index("shaped"), outputs.detach(), direction).halo < 0
    fees = _FEES * (data["width"] < 2 * TYPICAL_OPTICS)[:, None] + _DARK_FEES * is_dark[:, None]
    fees = fees * (1 - data["is_finished"][:, None])
    of_harm, of_distance = (torch.where(data["is_risky"][:, None] > 0, *each[::-1]) for each in (_HARM, _DISTANCE))
    # Large losses count for less, or scenes that mislead would set the prediction.
    costs = (
        (2 * torch.asinh(lost / 2) + of_harm * harm) * (1 - data["is_held"][:, None]) + of_distance * distance + fees
    )
    scores, gains = outputs[:, : len(KINDS)], (costs[:, :1] - costs).detach()
    shares = (4 * scores.detach()).softmax(1) + 0.3 * (3 * gains).softmax(1) + _EXPLORATION
    weight = data["weight"] * (1 + (_RISKY - 1) * data["is_risky"])
    return loss + weight * (shares * costs + _SCORE * (scores - gains.clip(-3)) ** 2).sum(1)


def transfer_loss(outputs: Tensor, _: None, auxiliary: Tensor, data: Batch, warming_up: bool) -> Tensor:
    """The output is the log odds that the blur came before the curve."""
    truth = data["in_linear_light"]
    each = cross_entropy(auxiliary[..., 0], truth[:, None].expand(auxiliary.shape[:2]), reduction="none").mean(1)
    return cross_entropy(outputs[:, 0], truth, reduction="none") + 3 * _EACH_EDGE * each


def _laplace(predictions: Tensor, responses: Tensor) -> Tensor:
    """The negative log likelihood, for predicted medians and log scales."""
    medians, scales = predictions.chunk(2, -1)
    return ((0.3 * medians + 0.5 - responses).abs() * torch.exp(2.5 - scales) + scales).flatten(1).mean(1)


def _responses(outputs: Tensor, direction: Tensor, data: Batch) -> Tensor:
    return torch.stack([_response(lens_of_kind(kind, outputs, direction), data) for kind in range(len(KINDS))])


def _response(lens: Lens, data: Batch) -> Tensor:
    """Of the PSF that `lens_psf` would make, and of the blur that is to stay, in each band."""
    down, across = data["down"], data["across"]
    has = Lens(*map(torch.is_tensor, lens))
    lens = Lens(*(part[:, None] if torch.is_tensor(part) else part for part in lens))
    exponent = lens.down * down**2 + lens.across * across**2
    if has.slant:
        exponent = (exponent + lens.slant * (2 * down * across)).clip(0)
    gains = data["fixed"] * torch.exp((-2 * math.pi**2 * exponent).clip(-20))
    for frequency in (down, across) if has.halo else ():
        gains = gains * (1 + lens.halo * (torch.exp((-2 * math.pi**2 * frequency**2 * lens.spread).clip(-20)) - 1))
    return gains


def _wiener_error(assumed: Tensor, data: Batch) -> Tensor:
    """In dB, the mean of (1 - g h)² S + g² (N + R), where g = a / (a² + N / S).

    The assumed response is a and the true one h. S and N are the powers of the scene and the noise. R is that of the
    errors that the frames share, which the solver takes for detail.
    """
    power, noise = data["power"], data["noise"]
    gains = assumed / (assumed**2 + noise / (power + 1e-12))
    errors = (1 - gains * data["response"]) ** 2 * power + gains**2 * (noise + _REPEATED * data["repeated"])
    return 10 * torch.log10((errors * data["share"]).sum(-1) + _MODEL_ERROR**2)
