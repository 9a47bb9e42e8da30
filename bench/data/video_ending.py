"""Whether a video file stops inside one of its container's blocks. FFmpeg reads such a file as a shorter one."""

from pathlib import Path
from typing import BinaryIO

TS_PACKET_BYTES = (188, 192, 204)
UNKNOWN_RIFF_SIZE = 0xFFFFFFFF
MATROSKA_SEGMENT, MATROSKA_CLUSTER = 0x08538067, 0x0F43B675  # without their length markers


def ends_abruptly(path: Path, demuxer: str) -> bool:
    """`demuxer` is one of mov, matroska, avi and mpegts."""
    size = path.stat().st_size
    if demuxer == "mpegts":
        return all(size % packet for packet in TS_PACKET_BYTES)
    next_block = {"mov": _after_box, "matroska": _after_element, "avi": _after_chunk}[demuxer]
    position: int | None = 0
    with path.open("rb") as file:
        while position is not None and position < size:
            file.seek(position)
            position = next_block(file)
    return position is not None and position > size


def _after_box(file: BinaryIO) -> int | None:
    """Where this MP4 box ends, or None if it lasts to the file's end or is a camera's own trailer."""
    start, length, name = file.tell(), int.from_bytes(file.read(4)), file.read(4)
    if length == 1:
        length = int.from_bytes(file.read(8))
    return start + length if length and name.isalpha() and name.islower() else None


def _after_chunk(file: BinaryIO) -> int | None:
    """Where this RIFF chunk ends, or None if it has no stated length. An AVI has one for each gigabyte."""
    name, length = file.read(4), int.from_bytes(file.read(4), "little")
    return file.tell() + length if name == b"RIFF" and length != UNKNOWN_RIFF_SIZE else None


def _after_element(file: BinaryIO) -> int | None:
    """Where this Matroska element ends, or where its first child starts if a live recording left its length open."""
    (name, _), (length, is_open) = _variable_integer(file), _variable_integer(file)
    if is_open:
        return file.tell() if name in (MATROSKA_SEGMENT, MATROSKA_CLUSTER) else None
    return file.tell() + length if name else None


def _variable_integer(file: BinaryIO) -> tuple[int, bool]:
    """An EBML integer (RFC 8794), and whether all its bits are set, which stands for an unknown length."""
    first = file.read(1)
    width = 9 - int.from_bytes(first).bit_length()
    mask = (1 << 7 * width) - 1
    value = int.from_bytes(first + file.read(width - 1)) & mask
    return value, value == mask
