import gc
import socket

import av
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastsr.io import check_video_output, count_frames, open_frames, stream_frames, write_video
from tests.clips import clip, decoded, flat_yuv, interlaced, record, sound_of
from tests.memory import usage

TAGS = ("colorspace", "color_range", "color_primaries", "color_trc")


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
        ("refresh.mp4", "libx264", {"g": "10", "intra-refresh": "1"}),
        ("refresh.ts", "libx264", {"g": "10", "intra-refresh": "1"}),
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


@pytest.mark.parametrize(("suffix", "codec"), [("ts", "libx264"), ("ts", "mpeg2video"), ("mpg", "mpeg2video")])
@pytest.mark.parametrize("restart", [0, 5, 5000])
def test_joined_recordings_are_one_clip(tmp_path, load, suffix, codec, restart):
    path, out = tmp_path / f"joined.{suffix}", tmp_path / "out.mp4"
    parts = [
        record(
            tmp_path / f"{frames[0, 0, 0, 0]}.{suffix}",
            frames,
            codec,
            options={"g": "6", "qmax": "2", "qmin": "1"},
            times=range(k, k + 20),
        )
        for k, frames in ((0, clip(40)[:20]), (restart, clip(40)[20:]))
    ]
    path.write_bytes(b"".join(part.read_bytes() for part in parts))
    whole = load(path)
    assert_allclose(whole.mean(axis=(1, 2)), clip(40).mean(axis=(1, 2)), atol=4)
    for span in (np.s_[13:15], np.s_[18:23], np.s_[33:35], np.s_[-3:]):
        assert_array_equal(load(path, span), whole[span])
    write_video(out, whole, path)
    assert_allclose(np.diff([frame.time for frame in decoded(out)]), 1 / 25, atol=1e-3)


@pytest.mark.parametrize("suffix", ["mp4", "webm"])
def test_sound_stays_in_step_across_joins(tmp_path, suffix):
    path, out = tmp_path / "joined.ts", tmp_path / f"out.{suffix}"
    path.write_bytes(record(tmp_path / "a.ts", clip(20), sound="aac").read_bytes() * 8)
    write_video(out, stream_frames(path), path)
    with av.open(out) as container:
        end = max(packet.pts * packet.time_base for packet in container.demux(audio=0) if packet.size)
    assert end == pytest.approx(decoded(out)[-1].time, abs=0.05)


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
    write_video(tmp_path / "out.mkv", stream_frames(path), path, crf=1)
    assert [np.frombuffer(frame.planes[0], found.dtype)[0] for frame in decoded(tmp_path / "out.mkv")] == lumas
    write_video(tmp_path / "out.avi", stream_frames(path), path)
    assert_allclose(load(tmp_path / "out.avi"), found, atol=64 if "10" in pix_fmt else 0)


@pytest.mark.parametrize(("colorspace", "yuv"), [(1, (63, 102, 240)), (5, (81, 90, 240)), (9, (74, 97, 240))])
def test_the_colour_matrix_is_honoured(tmp_path, load, colorspace, yuv):
    path = record(tmp_path / "a.mkv", [flat_yuv("yuv420p", *yuv)], "ffv1", colorspace=colorspace)
    assert_allclose(load(path)[0, 9, 9], (255, 0, 0), atol=2)
    write_video(tmp_path / "out.mp4", stream_frames(path), path)
    assert_allclose(
        [np.frombuffer(plane, np.uint8)[0] for plane in decoded(tmp_path / "out.mp4")[0].planes], yuv, atol=2
    )


@pytest.mark.parametrize(("width", "yuv"), [(640, (81, 90, 240)), (1280, (63, 102, 240))])
@pytest.mark.parametrize("suffix", ["mp4", "webm", "avi"])
def test_untagged_video_is_read_as_players_do_and_written_beyond_doubt(tmp_path, load, width, yuv, suffix):
    path = record(tmp_path / "a.mkv", [flat_yuv("yuv420p", *yuv, width=width)], "ffv1")
    assert_allclose(load(path)[0, 9, 9], (255, 0, 0), atol=2)
    write_video(tmp_path / f"out.{suffix}", load(path).repeat(2, axis=2), path)
    (frame,) = decoded(tmp_path / f"out.{suffix}")
    assert frame.format.is_rgb or (frame.colorspace, frame.color_range) == (1, 1)
    assert_allclose(frame.to_ndarray(format="rgb24")[9, 9], (255, 0, 0), atol=3)


def test_grey_stored_as_colour_is_grey(tmp_path, load):
    grey = clip()[..., 0]
    assert_array_equal(load(record(tmp_path / "a.avi", list(grey), "rawvideo", "bgr24")), grey[..., None])
    fading_in = clip() * (np.arange(12) > 1)[:, None, None, None]
    path = record(tmp_path / "b.avi", fading_in, "rawvideo", "bgr24")
    assert_array_equal(load(path), fading_in)
    assert_array_equal(list(stream_frames(path)), fading_in)


@pytest.mark.parametrize(("order", "first_row"), [("tff", 0), ("bff", 1)])
@pytest.mark.parametrize(
    ("name", "codec", "size"),
    [
        ("a.mkv", "libx264", (64, 64)),
        ("a.mpg", "mpeg2video", (64, 64)),
        ("a.avi", "dvvideo", (576, 720)),
        ("a.mkv", "mjpeg", (64, 64)),
    ],
)
def test_fields_are_frames(tmp_path, load, order, first_row, name, codec, size):
    woven = np.empty((3, *size), np.uint8)
    moments = np.arange(6) * 30 + 40
    woven[:, first_row::2], woven[:, 1 - first_row :: 2] = moments[::2, None, None], moments[1::2, None, None]
    pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
    stated = {"field_order": 2 + first_row} if codec == "mjpeg" else {}  # its frames cannot say
    flags = {} if stated else {"flags": "+ildct+ilme"}
    frames = [interlaced(picture, order, pix_fmt) for picture in woven]
    path = record(tmp_path / name, frames, codec, pix_fmt, {"qmax": "2", "qmin": "1"} | flags, **stated)
    fields = load(path)
    assert (fields.shape, count_frames(path)) == ((6, *size, 1), 6)
    assert_allclose(fields.mean(axis=(1, 2, 3)), moments, atol=2)
    assert fields.mask[0, 1 - first_row :: 2].all() and not fields.mask[0, first_row::2].any()
    write_video(tmp_path / "out.mp4", fields[:, :16, :16], path)
    assert_allclose([frame.time for frame in decoded(tmp_path / "out.mp4")], np.arange(6) / 50)


@pytest.mark.parametrize("name", ["a.mp4", "a.avi", "a.mkv"])
def test_truncated_video_is_refused(tmp_path, noise, refuses, name):
    path = record(tmp_path / name, noise(12, 64, 64, 3), "mpeg4")
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with refuses("cannot be read"):
        open_frames(path)
    if name != "a.mp4":  # whose index is at the end
        assert len(open_frames(path, np.s_[1:3])) == 2


@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.mkv", "libx264"), ("a.webm", "libvpx-vp9"), ("a.avi", "mjpeg"), ("a.avi", "mpeg4"), ("a.ts", "libx264")],
)
@pytest.mark.parametrize("length", [0.15, 0.5])
def test_a_blank_stretch_is_refused_before_the_work(tmp_path, noise, refuses, name, codec, length):
    path = record(
        tmp_path / name, noise(30, 48, 48, 3), codec, "yuvj420p" if codec == "mjpeg" else "yuv420p", {"g": "12"}
    )
    data = np.fromfile(path, np.uint8)
    data[len(data) // 2 :][: round(length * len(data)) + 1] = 0
    data.tofile(path)
    with refuses(r"frame \d+ cannot be read.*--span :\d+") as refusal:
        write_video(tmp_path / "out.mp4", iter(pytest.fail, None), path)
    sound = int(str(refusal.value).rpartition(":")[2])
    assert len(open_frames(path, np.s_[:sound])) == sound


def test_dropped_frames_are_not_damage(tmp_path):
    assert len(open_frames(record(tmp_path / "a.avi", clip(4), "mpeg4", times=[0, 1, 5, 9]))) == 4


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


def test_reading_frees_each_frame_without_the_garbage_collector(tmp_path):
    path = record(tmp_path / "a.mp4", clip(40), options={"g": "5"})
    gc.collect()
    gc.disable()
    try:
        assert sum(1 for _ in stream_frames(path, np.s_[7:])) == 33
        assert sum(type(thing) is av.VideoFrame for thing in gc.get_objects()) < 5
    finally:
        gc.enable()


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
