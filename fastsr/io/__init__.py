"""Files to frames, and images to files. A format's library is imported when that format is first used."""

from fastsr.io.commit import replacing
from fastsr.io.frames import Frames
from fastsr.io.listing import from_shell
from fastsr.io.metadata import Metadata
from fastsr.io.output import check_output, save_image
from fastsr.io.sinks import Sink, check_sink, open_sink, view_output
from fastsr.io.sources import Source, count_frames, open_frames, stream_frames
from fastsr.io.video_output import check_video_output, write_video

__all__ = [
    "Frames",
    "Metadata",
    "Sink",
    "Source",
    "check_output",
    "check_sink",
    "check_video_output",
    "count_frames",
    "from_shell",
    "open_frames",
    "open_sink",
    "replacing",
    "save_image",
    "stream_frames",
    "view_output",
    "write_video",
]
