import base64
import hashlib
import io
import pickle
from html.parser import HTMLParser

import numpy as np
import pytest
from PIL import Image

import fastsr
from fastsr.demo import sample


class Page(HTMLParser):
    def __init__(self, result, folder):
        super().__init__()
        self.elements, self.texts = [], []
        result.report(folder / "report.html")
        self.feed((folder / "report.html").read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.texts.append(text)

    def pictures(self, alt):
        urls = [attributes["src"] for _, attributes in self.elements if attributes.get("alt") == alt]
        return [np.asarray(Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2])))) for url in urls]


@pytest.fixture(scope="module")
def burst():
    return fastsr.simulate(sample()[96:216, :120], 2, 8, noise=2, margin=12)


def test_it_is_self_contained_and_shows_the_result(burst, tmp_path):
    result = fastsr.super_resolve(burst.frames)
    page = Page(result, tmp_path)
    links = [value for _, attributes in page.elements for name, value in attributes.items() if name in ("src", "href")]
    assert {link[:15] for link in links} == {"data:image/png;"}
    np.testing.assert_array_equal(page.pictures("The result"), [result.image])
    np.testing.assert_allclose(
        page.pictures("The coverage map")[0], 255 * result.coverage / result.coverage.max(), atol=1
    )
    bicubic = Image.fromarray(burst.frames[4]).resize((96, 96), Image.Resampling.BICUBIC)
    np.testing.assert_array_equal(page.pictures("The reference frame, enlarged"), [bicubic])
    assert hashlib.sha256(burst.frames.tobytes()).hexdigest() in page.texts


def test_names_stay_text_and_files_are_hashed(burst, tmp_path):
    paths = [tmp_path / f"{k} <script>$title &amp; \"é'.png" for k in range(8)]
    for path, frame in zip(paths, burst.frames * (np.arange(8) != 1)[:, None, None, None], strict=True):
        Image.fromarray(frame).save(path)
    page = Page(fastsr.super_resolve(paths), tmp_path)
    assert "script" not in {tag for tag, _ in page.elements}
    assert "Dropped: blank" in page.texts
    for path in paths:
        assert path.name in page.texts
        assert hashlib.sha256(path.read_bytes()).hexdigest() in page.texts


def test_the_outlier_map_is_in_the_references_view(tmp_path):
    frames = fastsr.simulate(sample()[..., 1], 3, motion=[[9.3, 9.5], [0, 0], [9.6, 9.2]], noise=2, margin=33).frames
    frames[[0, 2], 10:20, 10:20] = 255 - frames[[0, 2], 10:20, 10:20] // 8
    (shown,) = Page(fastsr.super_resolve(frames, reference=1), tmp_path).pictures("The outlier map")
    redness = shown[..., 0].astype(int) - shown[..., 1]
    assert np.median(redness[21:27, 21:27]) > 120
    assert np.median(redness[10:15, 10:15]) < 40


@pytest.mark.parametrize(
    ("made", "keywords"),
    [
        (lambda frames: frames[:1], {}),
        (lambda frames: np.zeros_like(frames), {}),
        (lambda frames: np.where(frames > 240, np.nan, 1e-9 * frames)[..., 0], {"roi": (3, 5, 20, 31)}),
        (lambda frames: np.tile(frames.astype(np.uint16), 2), {"scale": (1.5, 3), "method": "fuse"}),
        (lambda frames: frames[..., 0], {"cfa": "RGGB", "motion": "flow"}),
    ],
)
def test_every_kind_of_result_has_a_report(burst, tmp_path, made, keywords):
    result = fastsr.super_resolve(made(burst.frames), **keywords)
    page = Page(result, tmp_path)
    assert page.pictures("The result")[0].shape[:2] == result.image.shape[:2]
    assert not {"nan", "inf"} & {text.strip() for text in page.texts}


def test_a_pickled_result_keeps_its_report_and_advice(burst, tmp_path):
    result = fastsr.super_resolve(burst.frames[:2], 4)
    assert result.advice.message in Page(pickle.loads(pickle.dumps(result)), tmp_path).texts


def test_it_replaces_a_file_only_when_told_to(burst, tmp_path):
    result, path = fastsr.super_resolve(burst.frames), tmp_path / "old.html"
    path.write_text("mine")
    with pytest.raises(fastsr.InputError, match="already exists"):
        result.report(path)
    assert path.read_text() == "mine"
    result.report(path, overwrite=True)
    assert path.read_text().startswith("<!doctype html>")
