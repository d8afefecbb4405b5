import socket
from fractions import Fraction

import av
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastsr.io import check_video_output, count_frames, open_frames, stream_frames, write_video
from tests.memory import usage

TAGS = ("colorspace", "color_range", "color_primaries", "color_trc")


def clip(count=12, height=32, width=48):
    """Smooth colour frames that differ from each other and have no symmetry."""
    k, y, x = np.ogrid[:count, :height, :width]
    return np.stack(np.broadcast_arrays(40 + 3 * k + y, 60 + 2 * x, 200 - 2 * k - y), axis=-1).astype(np.uint8)


def record(path, frames, codec="libx264", pix_fmt="yuv420p", options=None, times=None, sound=None, turn=None, **tags):
    """Frames are RGB or grey arrays, or VideoFrames; `times` are in 25ths of a second."""
    frames = [
        av.VideoFrame.from_ndarray(f, "rgb24" if f.ndim == 3 else "gray") if isinstance(f, np.ndarray) else f
        for f in frames
    ]
    with av.open(path, "w") as output:
        stream = output.add_stream(codec, 25, options or {}, width=frames[0].width, height=frames[0].height)
        stream.pix_fmt = pix_fmt
        for tag, value in tags.items():
            setattr(stream.codec_context, tag, value)
        if turn:
            stream.set_display_rotation(*turn)
        track = output.add_stream(sound, 48000, layout="mono") if sound else None
        for pts, frame in zip(times or range(len(frames)), frames, strict=True):
            frame.pts, frame.time_base = pts, Fraction(1, 25)
            output.mux(stream.encode(frame))
        output.mux(stream.encode(None))
        if track:
            seconds = np.arange(1920 * len(frames)) / 48000
            swelling = (np.sin(2000 * seconds) * seconds / 4).astype(np.float32)
            samples = av.AudioFrame.from_ndarray(swelling[None], "fltp", "mono")
            samples.sample_rate, samples.pts = 48000, 0
            output.mux(track.encode(samples) + track.encode(None))
    return path


def flat_yuv(pix_fmt, *values):
    frame = av.VideoFrame(64, 32, pix_fmt)
    for plane, value in zip(frame.planes, values, strict=True):
        np.frombuffer(plane, np.uint16 if "10" in pix_fmt else np.uint8)[:] = value
    return frame


def decoded(path):
    with av.open(path) as container:
        return list(container.decode(video=0))


def sound_of(path):
    with av.open(path) as container:
        resampler = av.AudioResampler("flt", "mono", 48000)
        return np.hstack(
            [out.to_ndarray()[0] for part in container.decode(audio=0) for out in resampler.resample(part)]
        )


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("a.mp4", "libx264", {"g": "10", "bf": "3"}),
        ("a.mkv", "libx264", {"x264-params": "keyint=10:open-gop=1:b-adapt=0"}),
        ("a.ts", "mpeg2video", {"g": "10", "bf": "2"}),
        ("a.mpg", "mpeg2video", {"g": "10", "bf": "2"}),
        ("a.avi", "mpeg4", {"g": "10", "bf": "2"}),
        ("b.avi", "libx264", {"g": "10", "bf": "3"}),
        ("a.h264", "libx264", {"g": "10"}),
        ("a.webm", "libvpx-vp9", {"g": "10", "qmax": "40"}),
    ],
)
def test_a_span_gives_exactly_those_frames(tmp_path, load, name, codec, options):
    path = record(tmp_path / name, clip(45), codec, options={"qmin": "1", "qmax": "2", **options})
    whole = load(path)
    assert_allclose(whole.mean(axis=(1, 2)), clip(45).mean(axis=(1, 2)), atol=4)
    assert count_frames(path) == 45
    for span in (np.s_[:3], np.s_[9:12], np.s_[20:23], np.s_[28:41:3], np.s_[-4:], np.s_[35:-2], np.s_[44:99]):
        assert_array_equal(load(path, span), whole[span])
    assert open_frames(path, np.s_[20:23]).names[0] == f"{name}[20]"


def test_a_span_does_not_decode_the_rest(tmp_path, load, refuses):
    path = record(tmp_path / "a.mov", clip(12), "png", "rgb24")
    data = path.read_bytes()
    path.write_bytes(data.replace(b"IHDR", b"oops", 5))
    assert_array_equal(load(path, np.s_[6:9]), clip(12)[6:9])
    with refuses("cannot be read"):
        open_frames(path)
    with refuses("no frames"):
        open_frames(path, np.s_[20:30])


@pytest.mark.parametrize("turn", [(90,), (180,), (-90,), (0, True), (90, True)])
def test_rotated_video_is_upright_in_and_out(tmp_path, load, turn):
    path = record(tmp_path / "a.mov", clip(), "png", "rgb24", turn=turn)
    shown = np.rot90(clip(), turn[0] // 90, axes=(1, 2))[:, :, :: -1 if turn[1:] else 1]
    assert_array_equal(load(path), shown)
    write_video(tmp_path / "out.mp4", stream_frames(path), path)
    assert np.abs(load(tmp_path / "out.mp4") - shown.astype(int)).mean() < 2


@pytest.mark.parametrize(
    ("pix_fmt", "color_range", "lumas", "neutral"),
    [
        ("yuv420p", 1, [16, 17, 235], 128),
        ("yuv420p", 2, [0, 1, 255], 128),
        ("yuv420p10le", 1, [64, 65, 940], 512),
        ("yuv420p10le", 2, [0, 1, 1023], 512),
    ],
)
def test_range_and_depth_in_and_out(tmp_path, load, pix_fmt, color_range, lumas, neutral):
    frames = [flat_yuv(pix_fmt, luma, neutral, neutral) for luma in lumas]
    path = record(tmp_path / "a.mkv", frames, "ffv1", pix_fmt, color_range=color_range)
    found = load(path)
    assert found.shape == (3, 32, 64, 1)
    black, next_to_black, white = found[:, 9, 9, 0]
    assert (black, white) == (0, 65535 if "10" in pix_fmt else 255)
    assert 0 < next_to_black < 100
    write_video(tmp_path / "out.avi", stream_frames(path), path)
    saved = [np.frombuffer(frame.planes[0], found.dtype)[0] for frame in decoded(tmp_path / "out.avi")]
    assert saved == lumas


@pytest.mark.parametrize(("colorspace", "yuv"), [(1, (63, 102, 240)), (5, (81, 90, 240)), (9, (74, 97, 240))])
def test_the_colour_matrix_is_honoured(tmp_path, load, colorspace, yuv):
    path = record(tmp_path / "a.mkv", [flat_yuv("yuv420p", *yuv)], "ffv1", colorspace=colorspace)
    assert_allclose(load(path)[0, 9, 9], (255, 0, 0), atol=2)
    write_video(tmp_path / "out.mp4", stream_frames(path), path)
    assert_allclose(
        [np.frombuffer(plane, np.uint8)[0] for plane in decoded(tmp_path / "out.mp4")[0].planes], yuv, atol=2
    )


def test_grey_stored_as_colour_is_grey(tmp_path, load):
    grey = clip()[..., 0]
    assert_array_equal(load(record(tmp_path / "a.avi", list(grey), "rawvideo", "bgr24")), grey[..., None])
    fading_in = clip() * (np.arange(12) > 1)[:, None, None, None]
    path = record(tmp_path / "b.avi", fading_in, "rawvideo", "bgr24")
    assert_array_equal(load(path), fading_in)
    assert_array_equal(list(stream_frames(path)), fading_in)


@pytest.mark.parametrize(("order", "first_row"), [("tff", 0), ("bff", 1)])
def test_fields_are_frames(tmp_path, load, order, first_row):
    woven = np.empty((3, 64, 64), np.uint8)
    moments = np.arange(6) * 30 + 40
    woven[:, first_row::2], woven[:, 1 - first_row :: 2] = moments[::2, None, None], moments[1::2, None, None]
    path = record(
        tmp_path / "a.mkv", list(woven), options={"flags": "+ildct+ilme", "crf": "4"}, field_order=2 + first_row
    )
    fields = load(path)
    assert (fields.shape, count_frames(path)) == ((6, 64, 64, 1), 6)
    assert_allclose(fields.mean(axis=(1, 2, 3)), moments, atol=2)
    assert fields.mask[0, 1 - first_row :: 2].all() and not fields.mask[0, first_row::2].any()
    write_video(tmp_path / "out.mp4", stream_frames(path), path)
    assert_allclose([frame.time for frame in decoded(tmp_path / "out.mp4")], np.arange(6) / 50)


@pytest.mark.parametrize("name", ["a.mp4", "a.avi", "a.mkv"])
def test_truncated_video_is_refused(tmp_path, noise, refuses, name):
    path = record(tmp_path / name, noise(12, 64, 64, 3), "mpeg4")
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with refuses("cannot be read"):
        open_frames(path)
    if name != "a.mp4":  # whose index is at the end
        assert len(open_frames(path, np.s_[1:3])) == 2


def test_a_playlist_is_not_followed(tmp_path, refuses):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        url = f"http://127.0.0.1:{server.getsockname()[1]}/a.ts"
        (tmp_path / "a.mp4").write_text(f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{url}\n#EXT-X-ENDLIST\n")
        (tmp_path / "b.mp4").write_text(f"ffconcat version 1.0\nfile {url}\n")
        for source in (tmp_path / "a.mp4", tmp_path / "b.mp4", url):
            with refuses("cannot be read|only local"):
                open_frames(source)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize("suffix", ["mp4", "mov", "mkv", "webm"])
@pytest.mark.parametrize("pix_fmt", ["yuv420p", "yuv420p10le"])
def test_timing_depth_tags_and_sound_survive(tmp_path, suffix, pix_fmt):
    tags = dict(zip(TAGS, (9, 1, 9, 18), strict=True))
    times = [0, 1, 2, 5, 6, 7, 11, 12, 13, 14, 15, 16]
    path = record(tmp_path / "a.mp4", clip(), pix_fmt=pix_fmt, times=times, sound="aac", **tags)
    out = tmp_path / f"out.{suffix}"
    note = write_video(out, (frame.repeat(2, 0).repeat(2, 1) for frame in stream_frames(path)), like=path)
    frames = decoded(out)
    assert_allclose([frame.time - frames[0].time for frame in frames], np.array(times) / 25, atol=1e-3)
    assert (frames[0].height, frames[0].width) == (64, 96)
    assert frames[0].format.name == ("yuv420p" if suffix == "webm" else pix_fmt)
    assert bool(note) == (frames[0].format.name != pix_fmt)
    assert {tag: getattr(frames[0], tag) for tag in TAGS} == tags
    assert sound_of(out).std() == pytest.approx(sound_of(path).std(), rel=0.1)
    if suffix == "mp4":
        assert_array_equal(sound_of(out), sound_of(path))


@pytest.mark.parametrize(
    ("name", "sound"), [("a.mp4", "aac"), ("a.ts", "mp2"), ("a.avi", "pcm_s16le"), ("a.mkv", "flac")]
)
@pytest.mark.parametrize("suffix", ["mp4", "mov", "avi", "webm"])
def test_a_span_takes_its_own_sound(tmp_path, name, sound, suffix):
    path, span = record(tmp_path / name, clip(50), "mpeg4", sound=sound), np.s_[25:40]
    out = tmp_path / f"out.{suffix}"
    write_video(out, stream_frames(path, span), path, span)
    assert_allclose([frame.time for frame in decoded(out)], np.arange(15) / 25, atol=0.01)
    assert len(sound_of(out)) == pytest.approx(0.6 * 48000, rel=0.1)
    assert sound_of(out).std() == pytest.approx(sound_of(path)[48000:76800].std(), rel=0.1)


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "webm", "avi"])
@pytest.mark.parametrize(("dtype", "black", "white"), [("u1", 0, 255), ("u2", 0, 4095), ("f4", 295, 305)])
def test_odd_sizes_from_arrays(tmp_path, load, suffix, dtype, black, white):
    fade = np.linspace(0, 1, 6)[:, None, None] * np.ones((33, 47))
    stack = (black + (white - black) * fade).astype(dtype)
    write_video(tmp_path / f"a.{suffix}", stream_frames(stack), like=stack)
    saved = load(tmp_path)
    assert_allclose(saved[..., 0] / np.iinfo(saved.dtype).max, fade, atol=0.01)


@pytest.mark.parametrize("size", [(2, 2), (12, 14), (5, 300)])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_tiny_frames_can_be_written(tmp_path, noise, size, dtype):
    write_video(tmp_path / "a.mp4", noise(3, *size, dtype=dtype))
    assert open_frames(tmp_path).shape[:3] == (3, *size)


def test_streaming_holds_a_few_frames_only(tmp_path):
    frames = np.tile(clip(10, 90, 90), (20, 1, 1, 1))
    path = record(tmp_path / "a.avi", frames, "mpeg4")
    peak = usage(lambda: write_video(tmp_path / "out.mp4", stream_frames(path), path)).peak
    assert count_frames(tmp_path / "out.mp4") == 200
    assert peak < frames.nbytes / 8


def test_video_refusals_leave_nothing_behind(tmp_path, noise, refuses):
    path, out = record(tmp_path / "a.mp4", clip()), tmp_path / "out.mp4"

    def interrupted():
        yield from clip()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_video(out, interrupted(), path)
    with refuses("overwrite an input"):
        write_video(path, clip(), path)
    with refuses("--overwrite"):
        check_video_output(path)
    with refuses(r"\.mp4"):
        check_video_output(tmp_path / "out.png")
    with refuses("4 channels"):
        write_video(out, noise(2, 8, 8, 4))
    with refuses("no frames"):
        write_video(out, [])
    assert list(tmp_path.iterdir()) == [path]
