"""Videos as cameras write them, read and written to every container."""

import gc
from fractions import Fraction

import av
import numpy as np
import pytest
from av.video.reformatter import Interpolation

from bench.apply.containers import BY_SUFFIX
from bench.apply.encode import writing
from bench.data import video
from bench.errors import BenchError

FRAMES, BEEP_SECONDS = 12, 0.2
COLOURS = np.uint8([(16, 16, 16), (235, 235, 235), (200, 61, 40), (40, 90, 200)])
BARS = np.tile(np.repeat(COLOURS, 16, axis=0), (48, 1, 1))
BT709 = {"colorspace": 1, "color_primaries": 1, "color_trc": 1}
HDR = {"pix_fmt": "yuv420p10le", "colorspace": 9, "color_primaries": 9}
QUALITY = {"libx264": {"crf": "4", "g": "4"}, "mjpeg": {"qmax": "2"}, "mpeg4": {"qmax": "2"}}
INTERLACED = {"x264-params": "interlaced=1:tff=1", "crf": "4"}


def record(
    path,
    photos=(BARS,) * FRAMES,
    codec="libx264",
    sound=(),
    rate=25,
    start=0,
    turn=(),
    options=None,
    muxer=None,
    **tags,
):
    """Each sound track is silent until BEEP_SECONDS. `start` is in seconds, and `muxer` holds options."""
    with av.open(path, "w", options=muxer) as container:
        stream = container.add_stream(codec, rate, options or QUALITY.get(codec))
        context = stream.codec_context
        context.height, context.width = photos[0].shape[:2]
        for name, value in tags.items():
            setattr(context, name, value)
        if turn:
            stream.set_display_rotation(*turn)
        tracks = [container.add_stream(name, 48000, layout="stereo") for name in sound]
        for index, photo in enumerate(photos):
            frame = av.VideoFrame.from_ndarray(photo, "rgb24" if photo.dtype == np.uint8 else "rgb48le").reformat(
                format=context.pix_fmt,
                dst_colorspace={1: "ITU709", 9: "BT2020"}.get(context.colorspace, "ITU601"),
                dst_color_range=context.color_range or 1,
                interpolation=Interpolation.BILINEAR | Interpolation.ACCURATE_RND,
            )
            frame.pts, frame.time_base = round(start * rate) + index, 1 / Fraction(rate)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
        seconds = np.arange(round(48000 * len(photos) / rate)) / 48000
        wave = np.float32(0.5 * np.sin(3000 * seconds) * (seconds > BEEP_SECONDS))
        for track in tracks:
            beep = av.AudioFrame.from_ndarray(np.stack([wave, wave]), "fltp", "stereo")
            beep.sample_rate, beep.pts, beep.time_base = 48000, start * 48000, Fraction(1, 48000)
            container.mux([*track.encode(beep), *track.encode()])
    return path


def rewritten(path, suffix):
    output = path.with_name(f"out{suffix}")
    with writing(video.probe(path), output) as write:
        for frame in video.decoded(path):
            write(video.upright(frame), frame)
    return output


def beeps(path):
    """When each sound track's beep starts and ends, in seconds."""
    with av.open(path) as container:
        loud = {track.index: [] for track in container.streams.audio}
        for packet in container.demux(*container.streams.audio):
            for frame in packet.decode():
                (mono,) = av.AudioResampler("flt", "mono").resample(frame)
                loud[packet.stream.index] += [*(frame.time + np.flatnonzero(abs(mono.to_ndarray()) > 0.2) / frame.rate)]
    return np.array([(times[0], times[-1]) for times in loud.values()])


def times(path):
    return np.array([float(frame.best_effort_timestamp * frame.time_base) for frame in video.decoded(path)])


def patches(photo):
    """The middle of each bar."""
    return photo[24, 8::16].astype(int)


def light(trc, nits):
    """A 16-bit picture of four bars of this light, by the inverse curves of ITU-R BT.2100."""
    nits = np.array(nits, float)
    if trc == 16:
        power = (nits / 10000) ** (2610 / 16384)
        codes = ((3424 / 4096 + 2413 / 128 * power) / (1 + 2392 / 128 * power)) ** (2523 / 32)
    else:
        scene = (nits / 1000) ** (1 / 1.2)
        upper = 0.17883277 * np.log(np.maximum(12 * scene - 0.28466892, 1e-9)) + 0.55991073
        codes = np.where(scene <= 1 / 12, np.sqrt(3 * scene), upper)
    return np.tile(np.repeat(np.uint16(codes * 65535), 16, axis=0), (48, 1, 1))


CAMERAS = {
    "mjpeg.avi": {"codec": "mjpeg", "pix_fmt": "yuvj420p", "color_range": 2, "sound": ["pcm_s16le"]},
    "adpcm.avi": {"codec": "mpeg4", "sound": ["adpcm_ima_wav"]},
    "h264.avi": {"options": {"bf": "0"}, "sound": ["pcm_alaw"]},
    "full-range.mp4": {**BT709, "color_range": 2, "sound": ["aac", "ac3"]},
    "odd-rate.mov": {"rate": Fraction(1000000, 33333), "sound": ["adpcm_ima_qt"]},
    "rgb.mov": {"codec": "png", "pix_fmt": "rgb24", "sound": ["pcm_s24le"]},
    "late.ts": {**BT709, "start": 5000, "sound": ["mp2"]},
    "avchd.mts": {"options": INTERLACED, "muxer": {"mpegts_m2ts_mode": "1"}, "sound": ["pcm_bluray"]},
    "late.mkv": {"start": 7, "sound": ["flac"]},
    "opus.webm": {"codec": "libvpx-vp9", "sound": ["libopus"]},
}


@pytest.mark.parametrize("suffix", video.SUFFIXES)
@pytest.mark.parametrize("camera", CAMERAS)
def test_levels_colour_length_and_sound_survive(tmp_path, camera, suffix):
    original = record(tmp_path / camera, **CAMERAS[camera])
    output = rewritten(original, suffix)
    assert np.abs(patches(video.read_frame(output, FRAMES - 1)) - COLOURS).max() <= 4

    old, new = times(original), times(output)
    assert new - new[0] == pytest.approx(old - old[0], abs=2e-3)
    if BY_SUFFIX[suffix] is not BY_SUFFIX[original.suffix]:
        assert new[0] < 0.15
    expected = np.tile([BEEP_SECONDS, FRAMES / CAMERAS[camera].get("rate", 25)], (len(CAMERAS[camera]["sound"]), 1))
    assert beeps(output) - new[0] == pytest.approx(expected.astype(float), abs=0.025)


@pytest.mark.parametrize("suffix", video.SUFFIXES)
@pytest.mark.parametrize("turn", [(90, False), (180, False), (-90, True), (0, True)])
def test_orientation_and_pixel_aspect_survive(scene, tmp_path, turn, suffix):
    original = record(
        tmp_path / "a.mp4", [scene()] * 2, turn=turn, pix_fmt="yuv444p", sample_aspect_ratio=Fraction(4, 3)
    )
    output = rewritten(original, suffix)
    shown = np.rot90(scene(), turn[0] // 90)[:, :: -1 if turn[1] else 1]
    assert np.abs(video.read_frame(output, 0).astype(int) - shown).mean() < 6
    with av.open(output) as container:
        stream = container.streams.video[0]
        aspect = 4 / 3 if stream.codec_context.width == 64 else 3 / 4
        assert float(stream.sample_aspect_ratio) == pytest.approx(aspect, abs=0.01)  # WebM rounds to a pixel


@pytest.mark.parametrize("trc", [16, 18])
def test_hdr_is_tone_mapped_and_written_as_sdr(tmp_path, trc):
    to_bt2020 = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]])  # BT.2087
    red = 203 * to_bt2020 @ (np.array([180, 90, 70]) / 255) ** 2.4
    photo = light(trc, [[26] * 3, [203] * 3, [1000] * 3, red])
    original = record(tmp_path / "a.mov", [photo] * 3, turn=(180,), color_trc=trc, **HDR)
    expected = [[180, 90, 70], [250] * 3, [226] * 3, [108] * 3]
    assert np.abs(patches(video.probe(original).field(2).read()) - expected).max() <= 2
    assert video.probe(original).field(2).options == (2, "tone-mapped")

    output = rewritten(original, ".mp4")
    assert np.abs(patches(video.read_frame(output, 2)) - expected).max() <= 4
    with av.open(output) as container:
        frame = next(container.decode(video=0))
    assert (frame.colorspace, frame.color_primaries, frame.color_trc, frame.color_range) == (1, 1, 1, 1)


@pytest.mark.parametrize("first_field", ["tff", "bff"])
def test_interlaced_frames_show_their_first_field_without_combing(scene, tmp_path, first_field):
    moments = [np.roll(scene(), 6 * field, axis=1) for field in range(8)]
    woven, late = [moment.copy() for moment in moments[::2]], slice(int(first_field == "tff"), None, 2)
    for frame, second in zip(woven, moments[1::2], strict=True):
        frame[late] = second[late]
    field_order = {"tff": 2, "bff": 3}[first_field]
    path = record(tmp_path / "a.mov", woven, "v210", pix_fmt="yuv422p10le", field_order=field_order)
    assert video.probe(path).conversions == ("deinterlaced",)
    assert times(path) == pytest.approx([0, 0.04, 0.08, 0.12])
    for index, moment in enumerate(moments[::2]):
        assert np.abs(woven[index].astype(int) - moment).mean() > 10
        assert np.abs(video.read_frame(path, index).astype(int) - moment).mean() < 3


def test_fields_in_packets_of_their_own_count_as_half_a_frame(tmp_path):
    """As AVCHD cameras write them. x264 cannot, so these are raw 16 x 16 fields in H.264's syntax (section 7.3)."""

    def packed(bits):
        bits = bits.replace(" ", "")
        return int(bits + "0" * (-len(bits) % 8), 2).to_bytes(-(-len(bits) // 8))

    start = b"\0\0\0\1"
    sequence = start + b"\x67\x4d\0\x1e" + packed("1 1 1 00101 011 0 1 1 0 0 1 0 0 1")
    picture = start + b"\x68" + packed("1 1 0 0 1 1 1 0 00 1 1 1 0 0 0 1")
    with av.open(tmp_path / "a.ts", "w") as container:
        stream = container.add_mux_stream("h264", 25, width=16, height=32)
        for field in range(12):
            header = f"1 0001000 1 {field // 2:04b} 1 {field % 2} " + (f"{field:08b} 0" if field else "1 00000000 00")
            unit = start + (b"\x61" if field else b"\x65") + packed(header + " 1 000011010") + b"\x80" * 385
            packet = av.Packet(unit if field else sequence + picture + unit)
            packet.stream, packet.time_base, packet.pts, packet.dts = stream, Fraction(1, 50), field, field
            container.mux(packet)
    with av.open(tmp_path / "a.ts") as container:
        assert sum(packet.size > 0 for packet in container.demux()) == 12
    assert video.probe(tmp_path / "a.ts").frames == len(list(video.decoded(tmp_path / "a.ts"))) == 6


def test_ordinary_frames_are_the_decoders_own(tmp_path, capsys):
    path = record(tmp_path / "a.mp4", **BT709)
    with av.open(path) as container:
        for read, stored in zip(video.decoded(path), container.decode(video=0), strict=True):
            assert np.array_equal(read.to_ndarray(), stored.to_ndarray())
    assert video.probe(path).field(3).options == (3,)
    assert not capsys.readouterr().err


def test_frames_are_freed_without_the_garbage_collector(tmp_path):
    def alive():
        return sum(type(one) is av.VideoFrame for one in gc.get_objects())

    path = record(tmp_path / "a.mp4", turn=(90,))
    gc.collect()
    gc.disable()
    try:
        before = alive()
        for frame in video.decoded(path):
            video.upright(frame)
        assert alive() - before == 1
    finally:
        gc.enable()


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("a.mp4", {"muxer": {"movflags": "faststart"}}),
        ("fragments.mp4", {"muxer": {"movflags": "frag_keyframe+empty_moov"}}),
        ("a.mkv", {}),
        ("live.webm", {"codec": "libvpx-vp9", "muxer": {"live": "1"}}),
        ("a.avi", {"codec": "mjpeg", "pix_fmt": "yuvj420p", "color_range": 2}),
        ("a.ts", {}),
    ],
)
def test_no_cut_shortens_a_video_silently(scene, tmp_path, capsys, name, settings):
    whole = record(tmp_path / name, [scene(seed=seed) for seed in range(FRAMES)], **settings)
    assert video.probe(whole).frames == FRAMES
    assert not capsys.readouterr().err
    data = whole.read_bytes()
    for length in range(len(data) // 3 | 1, len(data), len(data) // 80 * 2):
        path = tmp_path / f"{length}-{name}"
        path.write_bytes(data[:length])
        try:
            frames = video.probe(path).frames
        except BenchError as error:
            assert "cut short" in str(error)
        else:
            assert frames == FRAMES or "cut short" in capsys.readouterr().err, length


@pytest.mark.parametrize(("name", "index"), [("a.avi", b"idx1"), ("a.mkv", b"\x1c\x53\xbb\x6b")])
def test_a_video_that_lost_only_its_index_is_read(tmp_path, name, index):
    path = record(tmp_path / name, codec="mpeg4")
    path.write_bytes(path.read_bytes().rpartition(index)[0])
    assert video.probe(path).frames == FRAMES


@pytest.mark.parametrize("suffix", video.SUFFIXES)
def test_a_sound_track_with_no_decoder_is_left_out_with_a_notice(tmp_path, capsys, suffix):
    path = record(tmp_path / "a.mov", sound=["aac", "alac"])
    path.write_bytes(path.read_bytes().replace(b"alac", b"apac"))  # an iPhone's spatial audio
    assert len(beeps(rewritten(path, suffix))) == 1
    assert f"Sound track 2 of {path} is left out" in capsys.readouterr().err


@pytest.mark.parametrize("suffix", [".mp4", ".webm", ".ts"])
def test_joined_recordings_run_on(tmp_path, suffix):
    path = record(tmp_path / "a.ts", sound=["mp2"])
    path.write_bytes(path.read_bytes() * 2)
    output = rewritten(path, suffix)
    shown = times(output)
    assert shown - shown[0] == pytest.approx(np.arange(2 * FRAMES) / 25, abs=2e-3)
    assert beeps(output)[0] - shown[0] == pytest.approx([BEEP_SECONDS, 2 * FRAMES / 25], abs=0.04)


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".ts"])
def test_sound_from_before_a_trimmed_start_stays_hidden(tmp_path, suffix):
    output = rewritten(record(tmp_path / "a.mp4", [BARS] * 37, sound=["aac"], start=-1), suffix)
    assert beeps(output)[0] - times(output)[0] == pytest.approx([0, 12 / 25], abs=0.04)


def test_avi_says_what_it_cannot_hold(clip, tmp_path, capsys):
    rewritten(record(tmp_path / "plain.mp4"), ".avi")
    assert not capsys.readouterr().err
    rewritten(clip(tmp_path / "uneven.mp4", times=[0, 33, 100, 141, 400, 457]), ".avi")
    assert "no timestamps" in capsys.readouterr().err
    rewritten(record(tmp_path / "hd.mp4", **BT709), ".avi")
    assert "no colour tags" in capsys.readouterr().err


@pytest.mark.parametrize("matrix", [8, 10, 14])
def test_colours_that_cannot_be_converted_are_refused_on_reading(tmp_path, matrix):
    with pytest.raises(BenchError, match=f"colour matrix, {matrix}"):
        video.probe(record(tmp_path / "a.mp4", colorspace=matrix))
