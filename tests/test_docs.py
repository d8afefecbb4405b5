"""The examples in the README, the docs and `--help` run, on small files made here."""

import glob
import inspect
import re
import shlex
import shutil
from pathlib import Path

import distributed
import numpy as np
import pytest
import tifffile
from astropy.io import fits
from PIL import Image

import fastsr
from fastsr import cli
from fastsr.demo import sample
from fastsr.io import write_video

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """The inputs that examples may name."""
    folder = tmp_path_factory.mktemp("examples")
    colour = fastsr.simulate(sample()[64:], 2, 30, noise=2, margin=12).frames
    deep = 40 * colour[:8, ..., 1].astype(np.uint16)
    for name in ("burst", "passes", "clear", "quality", "night", "stacks"):
        (folder / name).mkdir()
    for k, frame in enumerate(deep):
        cloud = np.zeros(frame.shape, bool)
        cloud[6 * k : 6 * k + 20, 10 * k : 11 * k + 20] = True
        Image.fromarray(colour[k]).save(folder / f"burst/{k}.png")
        Image.fromarray(~cloud).save(folder / f"clear/{k}.png")
        tifffile.imwrite(folder / f"passes/{k}.tif", np.where(cloud, 12000, frame))
        tifffile.imwrite(folder / f"quality/{k}.tif", cloud.astype(np.uint8))
        fits.writeto(folder / f"night/{k}.fits", frame + 100 + 20 * k)
    shutil.copytree(folder / "burst", folder / "shoot/first")
    (folder / "darks").mkdir()
    fits.writeto(folder / "darks/0.fits", np.full(deep.shape[1:], 100.0))
    fits.writeto(folder / "flat.fits", np.ones(deep.shape[1:]))
    tifffile.imwrite(folder / "stacks/first.tif", deep)
    Image.fromarray(sample()[120:, :120]).save(folder / "photo.png")
    tifffile.imwrite(folder / "stack.tif", deep)
    write_video(folder / "clip.mp4", colour[:12])
    write_video(folder / "dashcam.mp4", colour)
    write_video(folder / "moon.avi", colour[:12, ..., 1])
    return folder


@pytest.fixture
def among_the_files(made, tmp_path, monkeypatch):
    """Whatever cluster an example names, it gets one in this process."""

    def local_client(*_, client=distributed.Client, **__):
        return client(
            n_workers=1, threads_per_worker=1, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None
        )

    monkeypatch.setattr(distributed, "Client", local_client)
    monkeypatch.chdir(shutil.copytree(made, tmp_path / "work"))


def run_commands(text):
    """Only fastsr's own: the others install, test or benchmark."""
    for line in re.findall(r"^ *fastsr (.*)", text.replace("\\\n", ""), re.MULTILINE):
        words = [name for word in shlex.split(line, comments=True) for name in sorted(glob.glob(word)) or [word]]  # noqa: PTH207
        assert cli.run(words) == 0, line


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_examples_run(page, among_the_files):
    frames = np.array([Image.open(f"burst/{k}.png") for k in range(8)])
    names = {"__name__": "__main__", "fastsr": fastsr, "np": np, "frames": frames}  # which a page may take as read
    for language, code in re.findall(r"^```(\w*)\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
        elif language in ("", "sh", "bash", "shell"):
            run_commands(code)


@pytest.mark.parametrize("command", [cli.fastsr, *cli.fastsr.commands.values()], ids=lambda command: command.name)
def test_the_helps_examples_run(command, among_the_files):
    run_commands(command.help)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w-]", "", heading.lower().replace(" ", "-")) for heading in headings]


def test_the_references_are_complete():
    options = {name for command in cli.fastsr.commands.values() for each in command.params for name in each.opts}
    keywords = {*inspect.signature(fastsr.super_resolve).parameters, *fastsr.__all__}
    for page, names in (("cli.md", options - {"inputs"}), ("api.md", keywords)):
        assert names <= set(re.findall(r"`([\w-]+)", (ROOT / "docs" / page).read_text("utf-8")))
