import shutil
from fractions import Fraction

import av
import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

from bench.cli import main

QUICK = ["--set", "steps=2"]


@pytest.fixture(scope="session")
def trained_once(tmp_path_factory, small_demo):
    root = tmp_path_factory.mktemp("trained")
    for method in ["dabgan"], ["cyclegan"], ["source-only"], ["source-only", "--task", "segmentation"]:
        result = CliRunner().invoke(main, ["--results", str(root), "train", *method, *QUICK], catch_exceptions=False)
        assert result.exit_code == 0, result.output
    return root


@pytest.fixture
def trained(trained_once, results):
    """DAB-GAN, CycleGAN, and source-only for both tasks, in the test's own store."""
    return shutil.copytree(trained_once, results)


def _scene(height=48, width=64, seed=0):
    coarse = np.random.default_rng(seed).integers(30, 226, (6, 8, 3), np.uint8)
    return np.array(Image.fromarray(coarse).resize((width, height), Image.Resampling.BILINEAR))


@pytest.fixture
def scene():
    """Smooth blotches, which survive compression."""
    return _scene


@pytest.fixture
def picture():
    def save(path, height=48, width=64, seed=0):
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(_scene(height, width, seed)).save(path)
        return path

    return save


@pytest.fixture
def clip():
    """Writes a video whose frame i is scene(seed=i). `times` are in milliseconds."""

    def save(path, frames=6, size=(48, 64), times=None, turn=None, sound=False, photos=None, codec="libx264"):
        path.parent.mkdir(parents=True, exist_ok=True)
        photos = photos or [_scene(*size, seed) for seed in range(frames)]
        with av.open(path, "w") as container:
            stream = container.add_stream(codec, 25, {"crf": "8"})
            context = stream.codec_context
            context.height, context.width, context.pix_fmt = *size, "yuv444p" if codec == "libx264" else "yuv420p"
            if times:
                context.time_base = Fraction(1, 1000)
            if turn:
                stream.set_display_rotation(*turn)
            audio = container.add_stream("aac", 8000, layout="mono") if sound else None
            for index, photo in enumerate(photos):
                frame = av.VideoFrame.from_ndarray(photo, "rgb24")
                frame.pts, frame.time_base = (times[index], Fraction(1, 1000)) if times else (index, Fraction(1, 25))
                container.mux(stream.encode(frame))
            container.mux(stream.encode())
            if audio:
                tone = av.AudioFrame.from_ndarray(np.sin(np.arange(4096, dtype=np.float32))[None], "fltp", "mono")
                tone.sample_rate, tone.pts = 8000, 0
                container.mux([*audio.encode(tone), *audio.encode()])
        return path

    return save


@pytest.fixture
def own_data(tmp_path, picture):
    """Three pictures with dense depth: 10 m on the left and 60 m on the right."""
    root = tmp_path / "own"
    (root / "depth").mkdir(parents=True)
    for seed in range(3):
        picture(root / "images" / f"{seed}.png", seed=seed)
        np.save(root / "depth" / f"{seed}.npy", np.tile(np.repeat(np.float32([10, 60]), 32), (48, 1)))
    return root
