"""FFmpeg's filters that make interlaced or HDR frames progressive and SDR, as every model expects them."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, groupby
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from av import VideoFrame
    from av.filter import Graph

Filter = tuple[str, str]
"""A name and its arguments."""

# Transfers and primaries are numbered as in ITU-T H.273.
PQ, HLG = 16, 18
BT709, DISPLAY_P3 = 1, 12
WHITE_NITS = 203  # ITU-R BT.2408's diffuse white
KNEE = 0.5  # of that white. Dimmer light is kept, and brighter light is rolled off.

# ITU-R BT.2100's curves from a code value to cd/m2, as FFmpeg expressions. HLG's is for a display of 1000 cd/m2.
CODE = "(val/maxval)"
PQ_ROOT = f"pow({CODE},1/78.84375)"
HLG_SCENE = f"if(lte({CODE},0.5),pow({CODE},2)/3,(exp(({CODE}-0.55991073)/0.17883277)+0.28466892)/12)"
NITS = {
    PQ: f"10000*pow(max({PQ_ROOT}-0.8359375,0)/(18.8515625-18.6875*{PQ_ROOT}),1/0.1593017578125)",
    HLG: f"1000*pow({HLG_SCENE},1.2)",
}
FROM_BT2020 = "rr=1.6605:rg=-0.5876:rb=-0.0729:gr=-0.1246:gg=1.1329:gb=-0.0083:br=-0.0182:bg=-0.1006:bb=1.1188"
FROM_OTHER_PRIMARIES = {
    BT709: "rr=1:gg=1:bb=1",
    DISPLAY_P3: "rr=1.2249:rg=-0.2249:gr=-0.0421:gg=1.0421:br=-0.0196:bg=-0.0786:bb=1.0982",
}


def is_hdr(frame: "VideoFrame") -> bool:
    return frame.color_trc in NITS


def progressive_sdr(frames: Iterable["VideoFrame"]) -> Iterator["VideoFrame"]:
    """One frame for each given one, at the same time. A frame that needs no filter is passed on untouched."""
    return _where(is_hdr, _tone_mapping, _where(lambda frame: frame.interlaced_frame, _deinterlacing, frames))


def _deinterlacing(frame: "VideoFrame") -> list[Filter]:
    return [("bwdif", "mode=send_frame"), ("settb", str(frame.time_base))]  # bwdif halves the time base


def _tone_mapping(frame: "VideoFrame") -> list[Filter]:
    """To linear light, through a Reinhard shoulder, to BT.709's primaries and BT.1886's gamma.

    PyAV's wheels lack `zscale`. `scale` can tone-map, but takes seconds to start and leaves PQ's white at grey 156.
    """
    light = f"({NITS[frame.color_trc]}/{WHITE_NITS})"
    shoulder = f"1-pow(1-{KNEE},2)/({light}+1-2*{KNEE})"
    return [
        ("scale", "flags=bilinear+accurate_rnd+full_chroma_int"),
        ("format", "gbrp16le"),
        _curve(f"if(lte({light},{KNEE}),{light},{shoulder})"),
        ("colorchannelmixer", FROM_OTHER_PRIMARIES.get(frame.color_primaries, FROM_BT2020)),
        _curve(f"pow({CODE},1/2.4)"),
        ("setparams", "color_primaries=bt709:color_trc=bt709"),
    ]


def _curve(expression: str) -> Filter:
    return "lutrgb", ":".join(f"{channel}=round(maxval*{expression})" for channel in "rgb")


def _where(
    needed: Callable[["VideoFrame"], bool],
    filters: Callable[["VideoFrame"], list[Filter]],
    frames: Iterable["VideoFrame"],
) -> Iterator["VideoFrame"]:
    """Filter the frames that need it. A graph takes one format, and a broadcast may change it midway."""
    for coding, run in groupby(frames, lambda frame: _coding(frame) if needed(frame) else None):
        if coding:
            yield from _filtered(run, filters)
        else:
            yield from run


def _coding(frame: "VideoFrame") -> tuple[object, ...]:
    return frame.width, frame.height, frame.format.name, frame.colorspace, frame.color_trc, frame.color_primaries


def _filtered(
    frames: Iterator["VideoFrame"], filters: Callable[["VideoFrame"], list[Filter]]
) -> Iterator["VideoFrame"]:
    from av.filter import Graph

    first, graph = next(frames), Graph()
    source = graph.add(
        "buffer",
        video_size=f"{first.width}x{first.height}",
        pix_fmt=first.format.name,
        time_base=str(first.time_base),
        colorspace=str(first.colorspace),
        range=str(first.color_range),
    )
    steps = [graph.add(name, arguments) for name, arguments in filters(first)]
    graph.link_nodes(source, *steps, graph.add("buffersink")).configure()
    for frame in chain([first], frames, [None]):
        graph.vpush(frame)
        yield from _ready(graph)


def _ready(graph: "Graph") -> Iterator["VideoFrame"]:
    while True:
        try:
            yield graph.vpull()
        except (BlockingIOError, EOFError):
            return
