"""What a written video keeps of its source, and what it says that it could not."""

import struct
from datetime import timedelta
from fractions import Fraction

import av
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from fastsr.io import Metadata, open_frames, save_image, stream_frames, write_video
from fastsr.io.timing import in_frames
from tests.clips import clip, decoded, record

SUFFIXES = ["mp4", "mov", "mkv", "webm", "avi"]
HDR = "mastering-display=G(13250,34500)B(7500,3000)R(34000,16000)WP(15635,16450)L(10000000,50):cll=1000,400"
SUBTITLES = "1\n00:00:00,100 --> 00:00:00,500\nÇa va?\n\n2\n00:00:00,600 --> 00:00:00,900\nOui\n\n"


def rewritten(path, suffix, span=None, **keywords):
    out = path.with_name(f"out.{suffix}")
    return out, write_video(out, stream_frames(path, span), path, span, **keywords)


def film(path, sound="aac", layout="mono", rate=48000, extras=False):
    """A second of video with a tone; with `extras`, also subtitles, chapters, languages and a font."""
    (text := path.with_suffix(".srt")).write_text(SUBTITLES, encoding="utf-8")
    with av.open(path, "w") as output, av.open(text) as cues:
        video, track = (
            output.add_stream("mpeg4", 25, width=48, height=32),
            output.add_stream(sound, rate, layout=layout),
        )
        channels = av.AudioLayout(layout).nb_channels
        tone = np.sin(np.arange(rate, dtype=np.float32) * 400 / rate) / 4
        samples = av.AudioFrame.from_ndarray(tone.repeat(channels)[None], "flt", layout)
        samples.sample_rate, samples.pts = rate, 0
        lines = [line for line in cues.demux() if line.size] if extras else []
        if extras:
            subtitles = output.add_stream_from_template(cues.streams[0])
            track.metadata["language"], subtitles.metadata["language"], output.metadata["title"] = "fra", "ger", "Été"
            output.add_attachment("a.ttf", "font/ttf", b"glyphs")
            chapter = {"time_base": Fraction(1, 2)}
            output.set_chapters(
                [{"id": k + 1, "start": k, "end": k + 1, "metadata": {"title": f"№{k}"}, **chapter} for k in (0, 1)]
            )
        for line in lines:
            line.stream = subtitles
        frames = [av.VideoFrame.from_ndarray(picture, "rgb24") for picture in clip(25)]
        packets = [packet for frame in (*frames, None) for packet in video.encode(frame)]
        output.mux(packets + track.encode(samples) + track.encode(None) + lines)
    return path


def cues_and_chapters(path):
    """Each as its text, start and end, counted from the first picture."""
    zero = decoded(path)[0].time
    with av.open(path) as container:
        cues = [
            (cue.dialogue.decode(), packet.pts * packet.time_base, (packet.pts + packet.duration) * packet.time_base)
            for packet in container.demux(subtitles=0)
            for cue in (packet.decode() if packet.size else ())
        ]
        for chapter in container.chapters():
            cues.append(
                (chapter["metadata"]["title"], *(chapter[side] * chapter["time_base"] for side in ("start", "end")))
            )
    return [(text, round(start - zero, 1), round(end - zero, 1)) for text, start, end in cues]


@pytest.mark.parametrize("suffix", ["mp4", "mov", "mkv", "webm"])
def test_subtitles_chapters_and_languages_are_kept(tmp_path, suffix):
    out, note = rewritten(film(tmp_path / "a.mkv", "flac", extras=True), suffix)
    expected = [("Ça va?", 0.1, 0.5), ("Oui", 0.6, 0.9), ("№0", 0, 0.5), ("№1", 0.5, 1)]
    assert cues_and_chapters(out) == expected
    with av.open(out) as container:
        assert (container.streams.audio[0].language, container.streams.subtitles[0].language) == ("fra", "ger")
        assert container.metadata["title"] == "Été"
        assert [font.data for font in container.streams.attachments] == [b"glyphs"] * (suffix == "mkv")
    assert note == (None if suffix == "mkv" else "the output leaves out attachment track 3")
    back, note = rewritten(out.rename(out.with_stem("b")), "mkv")
    assert (cues_and_chapters(back), note) == (expected, None)


def test_a_span_cuts_subtitles_and_chapters(tmp_path):
    out, _ = rewritten(film(tmp_path / "a.mkv", "flac", extras=True), "mkv", np.s_[10:20])
    assert cues_and_chapters(out) == [("Ça va?", 0, 0.1), ("Oui", 0.2, 0.4), ("№0", 0, 0.1), ("№1", 0.1, 0.4)]


def test_what_a_container_cannot_hold_is_named(tmp_path):
    _, note = rewritten(film(tmp_path / "a.mkv", extras=True), "avi")
    assert note == "the output leaves out chapters, subtitle track 2 (ger), attachment track 3, the language tag 'fra'"


def test_tags_that_are_not_utf8_stay_text(tmp_path):
    path = film(tmp_path / "a.mkv", extras=True)
    path.write_bytes(path.read_bytes().replace("Été".encode(), "Étés!".encode("latin-1")))
    with av.open(rewritten(path, "mkv")[0]) as container:
        assert container.metadata["title"] == "Étés!"


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize(
    ("name", "sound", "layout", "rate"),
    [
        ("a.mov", "pcm_s16le", "5.1(side)", 48000),
        ("a.mkv", "pcm_s16le", "4.0", 44100),
        ("a.mp4", "aac", "7.1", 48000),
        ("a.avi", "mp3", "mono", 8000),
    ],
)
def test_sound_keeps_its_channels(tmp_path, name, sound, layout, rate, suffix):
    out, note = rewritten(film(tmp_path / name, sound, layout, rate), suffix)
    with av.open(out) as container:
        resampler = av.AudioResampler("fltp")
        samples = np.hstack(
            [part.to_ndarray() for frame in container.decode(audio=0) for part in resampler.resample(frame)]
        )
    assert (len(samples), note) == (av.AudioLayout(layout).nb_channels, None)
    assert samples.std(axis=1).min() > 0.05


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize(("scale", "aspect"), [((2, 2), Fraction(64, 45)), ((2, 3), Fraction(128, 135))])
def test_the_picture_keeps_its_shape(tmp_path, suffix, scale, aspect):
    path, out = (
        record(tmp_path / "a.mp4", clip(3), sound="aac", sample_aspect_ratio=Fraction(64, 45)),
        tmp_path / f"o.{suffix}",
    )
    write_video(out, clip(3).repeat(scale[0], 1).repeat(scale[1], 2), path, scale=scale)
    with av.open(out) as container:
        assert container.streams.video[0].sample_aspect_ratio == aspect
        assert "title" not in container.streams.video[0].metadata
    assert len(decoded(out)) == 3


@pytest.mark.parametrize(
    ("suffix", "codec", "height"),
    [
        ("mp4", None, 64),
        ("mov", None, 32),
        ("mkv", None, 64),
        ("mkv", "ffv1", 32),
        ("webm", None, 32),
        ("mp4", "av1", 64),
    ],
)
def test_hdr_levels_are_kept(tmp_path, suffix, codec, height):
    path = record(tmp_path / "a.mp4", clip(4, height, 64), "libx264", "yuv420p10le", {"x264-params": HDR}, color_trc=16)
    out, note = rewritten(path, suffix, np.s_[2:], codec=codec)
    side_data = decoded(out)[0].side_data
    terms = np.frombuffer(side_data["MASTERING_DISPLAY_METADATA"], np.int32, 20)
    expected = [0.68, 0.32, 0.265, 0.69, 0.15, 0.06, 0.3127, 0.329, 0.005, 1000]
    assert_allclose(terms[::2] / terms[1::2], expected, rtol=1e-3)
    assert struct.unpack_from("2I", side_data["CONTENT_LIGHT_LEVEL"]) == (1000, 400)
    assert "leaves out" not in (note or "")
    assert rewritten(path, "avi")[1] == "the output leaves out colour tags, HDR levels"


def test_a_still_gives_its_colour_and_shape_to_a_video(tmp_path):
    tags = {"color_primaries": 9, "color_trc": 16, "sample_aspect_ratio": Fraction(4, 3)}
    frames = open_frames(record(tmp_path / "a.mp4", clip(2), "libx264", "yuv420p10le", {"x264-params": HDR}, **tags))
    save_image(tmp_path / "a.png", frames.read(0), frames.meta)
    assert open_frames(rewritten(tmp_path / "a.png", "mkv")[0]).meta == frames.meta != Metadata()
    save_image(tmp_path / "b.png", clip()[0], Metadata(colour=((b"gAMA", struct.pack(">I", 100_000)),)))
    assert rewritten(tmp_path / "b.png", "mp4")[1] == "the output leaves out the colour profile"


def cutout():
    """RGBA frames: opaque at first, then with a clear left side and a half-clear stripe."""
    frames = np.concatenate([clip(4), np.full((4, 32, 48, 1), 255, np.uint8)], axis=3)
    frames[1:, :, :16, 3], frames[1:, :, 16:24, 3] = 0, 128
    return frames


@pytest.mark.parametrize(
    ("name", "codec", "pix_fmt"),
    [
        ("a.mov", "qtrle", "argb"),
        ("a.mov", "prores_ks", "yuva444p10le"),
        ("a.webm", "libvpx-vp9", "yuva420p"),
        ("a.apng", "apng", "rgba"),
        ("a.apng", "apng", "rgba64be"),
    ],
)
@pytest.mark.parametrize("suffix", ["mov", "mkv", "webm", "avi"])
def test_transparency_is_kept(tmp_path, load, name, codec, pix_fmt, suffix):
    options = {"lossless": "1"} if codec == "libvpx-vp9" else {}
    path, out = record(tmp_path / name, cutout(), codec, pix_fmt, options), tmp_path / f"out.{suffix}"
    pixels = load(path)
    assert_array_equal(pixels.mask[..., 0], cutout()[..., 3] == 0)
    enlarged = pixels.data[:, 8:24, 8:40].repeat(2, 1).repeat(2, 2)
    note = write_video(out, enlarged, path, scale=2, roi=(8, 8, 16, 32), crf=0 if suffix == "webm" else None)
    assert_allclose(open_frames(out).metadata(2).opacity.values[9, [4, 24, 50], 0], [0, 128, 255], atol=2)
    assert "leaves out" not in (note or "")


def test_mp4_shows_transparency_as_black_and_says_so(tmp_path, load):
    out, note = rewritten(record(tmp_path / "a.mov", cutout(), "qtrle", "argb"), "mp4")
    assert note == "the output leaves out transparency"
    assert_allclose(load(out)[2, 9, [4, 20, 40]], clip(4)[2, 9, [4, 20, 40]] * [[0], [0.5], [1]], atol=8)


@pytest.mark.parametrize(("name", "codec", "alpha"), [("a.mkv", "ffv1", 255), ("a.avi", "rawvideo", 0)])
def test_an_alpha_channel_that_says_nothing_changes_nothing(tmp_path, load, name, codec, alpha):
    frames = cutout()
    frames[..., 3] = alpha
    path = record(tmp_path / name, frames, codec, "bgra")
    assert not np.ma.is_masked(load(path))
    assert decoded(rewritten(path, "mkv")[0])[0].format.name == "yuv420p"


def test_a_folder_gets_numbered_pictures(tmp_path, load, refuses):
    path, out = record(tmp_path / "a.mov", cutout(), "qtrle", "argb", sound="aac"), tmp_path / "out"
    assert write_video(out, stream_frames(path), path) == "the output leaves out the timing, sound track 1"
    assert_array_equal(Image.open(out / "000003.png"), cutout()[3])
    with refuses("--overwrite"):
        write_video(out, clip(2), overwrite=False)
    with refuses("overwrite an input"):
        write_video(out, clip(2), like=out)
    write_video(out, clip(2) / 7)
    assert sorted(file.name for file in out.iterdir()) == ["000000.tif", "000001.tif"]
    assert_array_equal(load(out), clip(2) / 7)
    (out / "notes.txt").touch()
    with refuses("in the way"):
        write_video(out, clip(2))


def test_a_folder_is_whole_or_untouched(tmp_path, refuses, monkeypatch):
    (out := tmp_path / "out.v2").mkdir()
    with refuses("one size"):
        write_video(f"{out}/", [*clip(2), clip(1, 8, 8)[0]], overwrite=False)
    assert list(tmp_path.rglob("*")) == [out]
    monkeypatch.chdir(out)
    with refuses("name one inside"):
        write_video(".", clip(2))
    monkeypatch.chdir(tmp_path)
    write_video("out.v2/", clip(1), codec="jpg", overwrite=False)
    assert list(out.iterdir()) == [out / "000000.jpg"]


def animation(path, delays):
    first, *others = map(Image.fromarray, clip(len(delays)))
    first.save(path, save_all=True, append_images=others, duration=delays, lossless=True)
    return path


@pytest.mark.parametrize("name", ["a.gif", "a.png", "a.webp"])
@pytest.mark.parametrize("suffix", ["mp4", "mkv", "avi"])
def test_an_animation_keeps_its_timing(tmp_path, name, suffix):
    path = animation(tmp_path / name, [100, 50, 300, 100, 200])
    assert_allclose([frame.time for frame in decoded(rewritten(path, suffix)[0])], [0, 0.1, 0.15, 0.45, 0.55])
    assert_allclose([frame.time for frame in decoded(rewritten(path, suffix, np.s_[1::2])[0])], [0, 0.35], atol=0.06)


def test_a_gif_without_delays_plays_as_in_a_browser(tmp_path):
    out, _ = rewritten(animation(tmp_path / "a.gif", [0, 10, 0]), "mp4")
    assert_allclose([frame.time for frame in decoded(out)], [0, 0.1, 0.2])


@pytest.mark.parametrize(("name", "codec"), [("a.mp4", "libx264"), ("a.ts", "mpeg2video"), ("a.avi", "mpeg4")])
def test_a_span_in_seconds(tmp_path, name, codec):
    path = record(tmp_path / name, clip(40), codec, options={"g": "6"}, times=[*range(20), *range(30, 50)])
    for seconds, frame in {0: 0, 0.4: 10, 0.41: 11, 1: 20, 1.4: 25, -0.2: 35, -9: 0, 9: 40}.items():
        assert in_frames(path, slice(timedelta(seconds=seconds), 38, 2)) == slice(frame, 38, 2)


def test_only_clips_have_seconds(tmp_path, refuses):
    span = slice(timedelta(seconds=0.1), timedelta(seconds=-0.2))
    assert in_frames(animation(tmp_path / "a.gif", [100, 50, 300, 100, 100]), span) == slice(1, 3)
    with refuses("frame numbers"):
        in_frames(clip(), span)


@pytest.mark.parametrize(
    ("suffix", "codec"), [("mp4", "hevc"), ("webm", "av1"), ("mkv", "vp9"), ("mov", "prores"), ("avi", "h264")]
)
def test_a_codec_can_be_chosen(tmp_path, load, suffix, codec):
    out, frames = tmp_path / f"a.{suffix}", clip(5, 65, 67)
    write_video(out, frames, codec=codec)
    with av.open(out) as container:
        assert container.streams.video[0].codec_context.codec.canonical_name == codec
    saved = load(out)
    assert np.abs(saved * (255 / np.iinfo(saved.dtype).max) - frames).mean() < 2


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_ffv1_loses_nothing(tmp_path, load, noise, dtype):
    frames = noise(3, 17, 19, 3, dtype=dtype)
    assert write_video(tmp_path / "a.avi", frames) is None
    assert_array_equal(load(tmp_path / "a.avi"), frames)


@pytest.mark.parametrize("suffix", ["mp4", "webm"])
def test_a_higher_crf_makes_a_smaller_file(tmp_path, noise, suffix):
    frames, fine, coarse = noise(4, 64, 64), tmp_path / f"a.{suffix}", tmp_path / f"b.{suffix}"
    write_video(fine, frames)
    write_video(coarse, frames, crf=50)
    assert coarse.stat().st_size < 0.7 * fine.stat().st_size


@pytest.mark.parametrize(
    ("name", "keywords", "message"),
    [
        ("a.webm", {"codec": "h264"}, "vp9, av1"),
        ("a.mp4", {"crf": 52}, r"0 \(the best\) to 51"),
        ("a.avi", {"crf": 20}, "ffv1 has a fixed quality"),
        ("a.mp4", {"codec": "hevc"}, "64 pixels"),
    ],
)
def test_settings_that_make_no_sense_are_refused(tmp_path, refuses, name, keywords, message):
    with refuses(message):
        write_video(tmp_path / name, clip(), **keywords)
    assert not list(tmp_path.iterdir())
