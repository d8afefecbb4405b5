"""Small video files, made and read with PyAV alone."""

from fractions import Fraction

import av
import numpy as np

_LAYOUTS = {(): "gray", (3,): "rgb24", (4,): "rgba"}


def clip(count=12, height=32, width=48):
    """Smooth colour frames that differ from each other and have no symmetry."""
    k, y, x = np.ogrid[:count, :height, :width]
    return np.stack(np.broadcast_arrays(40 + 3 * k + y, 60 + 2 * x, 200 - 2 * k - y), axis=-1).astype(np.uint8)


def record(path, frames, codec="libx264", pix_fmt="yuv420p", options=None, times=None, sound=None, turn=None, **tags):
    """Frames are grey, RGB or RGBA arrays, or VideoFrames; `times` are in 25ths of a second."""
    frames = [av.VideoFrame.from_ndarray(f, _LAYOUTS[f.shape[2:]]) if isinstance(f, np.ndarray) else f for f in frames]
    with av.open(path, "w") as output:
        stream = output.add_stream(codec, 25, options or {}, width=frames[0].width, height=frames[0].height)
        stream.codec_context.pix_fmt = pix_fmt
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


def flat_yuv(pix_fmt, *values, width=64):
    frame = av.VideoFrame(width, 32, pix_fmt)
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


def interlaced(picture, order, pix_fmt):
    """A grey picture as a frame that is marked "tff" or "bff"."""
    frame, graph = av.VideoFrame.from_ndarray(picture, "gray").reformat(format=pix_fmt), av.filter.Graph()
    source = graph.add_buffer(width=frame.width, height=frame.height, format=pix_fmt, time_base=Fraction(1, 25))
    graph.link_nodes(source, graph.add("setfield", order), graph.add("buffersink")).configure()
    graph.push(frame)
    return graph.pull()
