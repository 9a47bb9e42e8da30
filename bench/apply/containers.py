"""The video containers that are written, and what each can hold."""

from dataclasses import dataclass, field

H264 = {"crf": "18", "preset": "veryfast"}
VP9 = {"crf": "24", "b": "0", "cpu-used": "5", "row-mt": "1"}
MPEG4 = {"qmin": "2", "qmax": "2"}
BROADCAST_SOUND = ("aac", "mp3", "ac3", "eac3")
PCM = ("pcm_u8", "pcm_s16le", "pcm_s16be", "pcm_s24le", "pcm_s24be", "pcm_s32le", "pcm_f32le")


@dataclass(frozen=True)
class Container:
    muxer: str
    copied_sound: tuple[str, ...]
    """The codecs that players find in it. FFmpeg's own list has some that fail, or that cannot be read back."""
    sound_encoder: str = "aac"
    video_encoder: str = "libx264"
    video_options: dict[str, str] = field(default_factory=H264.copy)
    has_display_matrix: bool = False
    has_edit_list: bool = False
    has_colour_tags: bool = True
    has_timestamps: bool = True


MP4 = Container("mp4", (*BROADCAST_SOUND, "alac", "flac", "opus"), has_display_matrix=True, has_edit_list=True)
TS = Container("mpegts", (*BROADCAST_SOUND, "mp2", "dts", "opus"))
BY_SUFFIX = {
    ".mp4": MP4,
    ".m4v": MP4,
    ".mov": Container("mov", (*BROADCAST_SOUND, *PCM, "alac"), has_display_matrix=True, has_edit_list=True),
    # Matroska can state a rotation, but many players ignore it, as FFmpeg 5 does.
    ".mkv": Container("matroska", (*BROADCAST_SOUND, *PCM, "mp2", "dts", "truehd", "alac", "flac", "opus", "vorbis")),
    ".webm": Container("webm", ("opus", "vorbis"), "libopus", "libvpx-vp9", VP9),
    # Every track of an AVI starts at 0, and only PCM can be padded exactly to that.
    ".avi": Container("avi", (), "pcm_s16le", "mpeg4", MPEG4, has_colour_tags=False, has_timestamps=False),
    ".ts": TS,
    ".mts": TS,
}
