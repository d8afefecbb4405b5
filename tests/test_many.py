from itertools import count, islice

import pytest

import fastsr
from tests.pictures import photograph, psnr


@pytest.fixture(scope="module")
def frames():
    return fastsr.simulate(photograph(64), 2, 6, noise=2).frames


def test_results_come_in_order_and_match_single_calls(frames):
    bursts, steps = [frames, frames[:2, :20], frames[:, ::-1]], []
    results = fastsr.super_resolve_many(bursts, 3, strength=2, progress=lambda *step: steps.append(step))
    for burst, result in zip(bursts, results, strict=True):
        assert psnr(result.image, fastsr.super_resolve(burst, 3, strength=2).image) > 60
    assert steps[-1] == (3, 3)


def test_an_endless_source_is_read_only_a_little_ahead(frames):
    numbers = count()
    results = fastsr.super_resolve_many(frames[:2] for _ in numbers)
    assert len(list(islice(results, 2))) == 2
    results.close()
    assert next(numbers) <= 10


def test_a_bad_burst_is_named_at_its_turn(frames):
    results = fastsr.super_resolve_many([frames, "nowhere"])
    next(results)
    with pytest.raises(fastsr.InputError, match="burst 1: nowhere"):
        next(results)


def test_bad_arguments_are_refused_at_the_call(frames):
    with pytest.raises(fastsr.InputError, match="bursts: "):
        fastsr.super_resolve_many("burst/")
    with pytest.raises(fastsr.InputError, match="out: "):
        fastsr.super_resolve_many([frames], out="a.tif")
    with pytest.raises(TypeError, match="window"):
        fastsr.super_resolve_many([frames], window=3)
