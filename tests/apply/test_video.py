import av
import numpy as np
import pytest
import torch
from scipy.ndimage import gaussian_filter

from bench.apply.depth import of_movie
from bench.apply.footage import Movie, Shot
from bench.apply.key_frames import with_estimates
from bench.apply.threads import overlapped
from bench.data import video
from bench.data.cache import CachedField
from bench.data.layouts.folders import open_videos
from bench.pipeline.session import Session
from bench.planning import depth_maps, depth_sources
from bench.schema.records import DepthSource


def frames_of(path):
    with av.open(path) as container:
        return [
            (frame.time, frame.rotation, frame.to_ndarray(format="rgb24").astype(int))
            for frame in container.decode(video=0)
        ]


def sound_of(path):
    with av.open(path) as container:
        return [bytes(packet) for packet in container.demux(audio=0)]


@pytest.fixture
def decodes(monkeypatch):
    """Grows by one for each decoded frame."""
    seen = []

    def counted(path, decoded=video.decoded):
        for frame in decoded(path):
            seen.append(path)
            yield frame

    monkeypatch.setattr(video, "decoded", counted)
    return seen


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("uneven.mp4", {"times": [0, 30, 100, 110, 400, 450], "sound": True}),
        ("turned.mov", {"turn": (90,), "size": (37, 53)}),
        ("mirrored.MP4", {"turn": (-90, True)}),
        ("plain.mkv", {"sound": True}),
        ("plain.avi", {"codec": "mpeg4", "size": (37, 53)}),
        ("plain.webm", {"codec": "libvpx-vp9"}),
        ("plain.ts", {}),
    ],
)
def test_a_video_keeps_its_frames_timing_orientation_and_sound(bench, clip, tmp_path, name, options):
    original, output = clip(tmp_path / name, **options), tmp_path / "out" / name
    bench("translate", "identity", original, output)
    for old, new in zip(frames_of(original), frames_of(output), strict=True):
        assert new[:2] == pytest.approx(old[:2], abs=1e-3)
        assert np.abs(new[2] - old[2]).mean() < 6
    if options.get("sound"):
        assert sound_of(output) == sound_of(original)


@pytest.mark.parametrize(("degrees", "mirror"), [(90, False), (180, False), (-90, False), (0, True), (90, True)])
def test_the_model_sees_a_video_as_a_player_shows_it(clip, scene, tmp_path, degrees, mirror):
    shown = np.rot90(scene(), degrees // 90)[:, :: -1 if mirror else 1]
    read = video.read_frame(clip(tmp_path / "a.mp4", 1, turn=(degrees, mirror)), 0)
    assert np.abs(read.astype(int) - shown).mean() < 2


@pytest.mark.parametrize("full_range", [False, True])
def test_a_high_definition_cameras_colours_are_kept(bench, tmp_path, full_range):
    colour, span = np.full((48, 64, 3), (200, 40, 90), np.uint8), 1 + full_range
    with av.open(tmp_path / "a.mp4", "w") as container:
        stream = container.add_stream("libx264", 25, width=64, height=48, colorspace=1, color_range=span)
        frame = av.VideoFrame.from_ndarray(colour).reformat(
            format="yuv420p", dst_colorspace="ITU709", dst_color_range=span
        )
        container.mux([*stream.encode(frame), *stream.encode()])
    bench("translate", "identity", tmp_path / "a.mp4", tmp_path / "b.mp4")
    (frame,) = video.decoded(tmp_path / "b.mp4")
    assert (frame.colorspace, frame.color_range) == (1, span)
    assert np.abs(video.upright(frame).astype(int) - video.read_frame(tmp_path / "a.mp4", 0)).max() <= 2


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi"])
def test_a_video_that_is_cut_short_is_refused(bench, clip, tmp_path, name):
    path = clip(tmp_path / name, 80)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert f"{name} cannot be read" in bench("translate", "identity", path, tmp_path / "out", fails=True).output


def test_sound_that_the_output_cannot_hold_is_converted(bench, clip, tmp_path):
    path = clip(tmp_path / "a.mp4", sound=True)
    assert "1-channel aac to 1-channel opus" in bench("translate", "identity", path, tmp_path / "b.webm").output
    assert len(sound_of(tmp_path / "b.webm")) > 20


@pytest.mark.parametrize("metric", [True, False])
def test_the_guide_holds_still_when_something_comes_near(clip, scene, tmp_path, metric):
    movie = Movie("a", video.probe(clip(tmp_path / "a.mp4", 9)))
    firsts = [shot.photo for shot in movie.shots()]

    def estimate(photo):
        index = next(index for index, first in enumerate(firsts) if np.array_equal(first, photo))
        inverse = np.tile(torch.linspace(0.01, 0.2, 48).numpy()[:, None], 64)
        inverse[0, 0] = 1 if index == 4 else 0.01
        return inverse if metric else inverse * (1 + index) + index

    source = DepthSource(kind="model", spec="", label="", id="", metric=metric)
    assert np.ptp([maps()["guide"][30, 30] for _, maps in of_movie(movie, estimate, source, ["guide"])]) < 0.01


@pytest.mark.parametrize(("cut", "estimated"), [(13, [0, 6, 12]), (3, [0, 6, 12]), (None, list(range(13)))])
def test_depth_is_carried_between_key_frames_but_not_to_what_they_do_not_show(cut, estimated):
    """A board slides over a wall. At the cut both change, and without one every frame is another scene."""
    calls = []

    def filmed(index):
        random = np.random.default_rng(index if cut is None else index >= cut)
        wall, board = (128 + 400 * gaussian_filter(random.normal(size=(128, 192)), 3) for _ in range(2))
        inverse = np.full((128, 192), 0.02, np.float32)
        wall[30:100, 40 + 2 * index : 110 + 2 * index] = board[:70, :70]
        inverse[30:100, 40 + 2 * index : 110 + 2 * index] = 0.2 if cut is None or index < cut else 0.1
        return np.dstack([wall.clip(0, 255).astype(np.uint8)] * 3), inverse

    photos, truths = zip(*map(filmed, range(13)), strict=True)

    def estimate(photo):
        calls.append(next(index for index, one in enumerate(photos) if one is photo))
        return truths[calls[-1]]

    found = [inverse for _, inverse in with_estimates((Shot(None, photo) for photo in photos), estimate, 6)]
    assert sorted(calls) == estimated
    assert np.abs(np.array(found) - truths).mean((1, 2)).max() < 0.006


def test_only_a_few_items_are_ever_under_way():
    items = iter(range(1000))
    assert next(overlapped(str, items, 2)) == "0"
    assert next(items) < 10


def test_one_video_is_split_by_time_with_a_gap(clip, tmp_path):
    dataset = open_videos(clip(tmp_path / "a.mp4", 100), "a", ["a.mp4"])
    train, test = ([int(frame.name[-6:]) for frame in dataset.frames(split)] for split in ("train", "test"))
    assert (train, test) == (list(range(65)), list(range(90, 100)))


def test_several_videos_are_split_by_clip(clip, tmp_path):
    dataset = open_videos(tmp_path, "a", [clip(tmp_path / f"{name}.mp4").name for name in "abc"])
    train, test = ({frame.group for frame in dataset.frames(split)} for split in ("train", "test"))
    assert train and test and train.isdisjoint(test) and len(train | test) == 3


def test_caching_a_video_decodes_each_frame_once(clip, scene, tmp_path, decodes):
    frames = open_videos(clip(tmp_path / "a.mp4", 100), "a", ["a.mp4"]).frames("train")
    cached = CachedField(frames, "image", (48, 64)).open()
    assert len(decodes) == len(frames)
    assert all(np.abs(cached[index].astype(int) - scene(seed=index)).mean() < 2 for index in (0, 17, 64))


def test_a_guided_translator_trains_on_videos(bench, trained, clip, scene, tmp_path, decodes):
    clear = clip(tmp_path / "clear.mp4", 40)
    for name in 1, 2:
        clip(tmp_path / "foggy" / f"{name}.mkv", photos=[scene(seed=100 * name + index) for index in range(6)])
    bench("data", "add", "clear", clear)
    bench(
        "train",
        "dabgan",
        "--target",
        tmp_path / "foggy",
        "--set",
        "steps=1",
        "--set",
        "depth=source-only",
        "--preset",
        "tiny",
    )

    assert decodes.count(clear) < 7 * 40  # a few passes; starting again for each frame would take over 12 * 40
    assert "video" in bench("data", "check", "clear").output
    session = Session(trained)
    source = depth_sources.resolve(session.registry, session.store, "source-only")
    first, second = depth_maps.attach(session.catalog.open("clear", None).frames("train"), source)[:2]
    assert not np.array_equal(first.fields["guide"].read(), second.fields["guide"].read())
