"""Times translate, predict, stress and export against plain loops, all in one run.

    python benchmarks/apply.py [--preset tiny] [--frames 64] [--repeats 3]

Both sides use the same weights at the same network size, read and write the same files with the same encoder settings,
and include loading the weights but not importing the libraries. The plain loops enlarge the network's output by
interpolation; `bench` does more, as it carries the change up to the photo's pixels. Weights come from one training
step, since the time does not depend on them.
"""

import shutil
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import av
import click
import numpy as np
import torch
import torch.nn.functional as F
from click.testing import CliRunner
from PIL import Image

from bench.apply.encode import H264
from bench.apply.outputs import SAVING
from bench.cli import main as bench
from bench.engine.inference import test_size
from bench.engine.predictor import Predictor
from bench.pipeline.session import Session
from bench.planning import runs
from bench.planning.selection import Selection

STRENGTHS = (0.25, 0.5, 0.75, 1.0)


class Plain:
    """A network in eager PyTorch, one picture at a time."""

    def __init__(self, results: Path, method: str) -> None:
        session = Session(results)
        config = runs.config_of(session, runs.choose(session, method, Selection()))
        self.network, self.size = Predictor.load(config, session.store).objective, test_size(config)

    def __call__(self, picture: Image.Image) -> torch.Tensor:
        small = np.array(picture.resize(self.size[::-1], Image.Resampling.BICUBIC))
        with torch.no_grad():
            return self.network.predict({"image": torch.from_numpy(small).permute(2, 0, 1)[None] / 127.5 - 1})

    def translate(self, picture: Image.Image) -> Image.Image:
        small = ((self(picture)[0] + 1) * 127.5).round().byte().permute(1, 2, 0).numpy()
        return Image.fromarray(small).resize(picture.size, Image.Resampling.BICUBIC)

    def depth(self, picture: Image.Image) -> np.ndarray:
        return F.interpolate(self(picture), picture.size[::-1], mode="bilinear")[0, 0].numpy()


def plain_folder(results: Path, folder: Path, output: Path) -> None:
    translator = Plain(results, "cyclegan")
    for file in sorted(folder.iterdir()):
        translator.translate(Image.open(file).convert("RGB")).save(output / file.name, **SAVING["PNG"])


def plain_video(results: Path, clip: Path, output: Path) -> None:
    translator = Plain(results, "cyclegan")
    with av.open(clip) as source:
        write_clip(output / clip.name, (translator.translate(frame.to_image()) for frame in source.decode(video=0)))


def plain_predict(results: Path, folder: Path, output: Path) -> None:
    model = Plain(results, "source-only")
    for file in sorted(folder.iterdir()):
        coded = np.rint(256 * model.depth(Image.open(file).convert("RGB"))).clip(1, 65535).astype(np.uint16)
        Image.fromarray(coded).save(output / file.name, **SAVING["PNG"])


def plain_stress(results: Path, folder: Path) -> list[float]:
    translator, model, agreements = Plain(results, "cyclegan"), Plain(results, "source-only"), []
    for file in sorted(folder.iterdir()):
        picture = Image.open(file).convert("RGB")
        clear, foggy = model.depth(picture), translator.translate(picture)
        for strength in 0, *STRENGTHS:
            depth = model.depth(Image.blend(picture, foggy, strength))
            agreements.append(float((np.maximum(clear, depth) <= 1.25 * np.minimum(clear, depth)).mean()))
    return agreements


def write_clip(path: Path, pictures) -> None:
    with av.open(path, "w") as container:
        stream = container.add_stream(H264[0], 25, H264[1])
        for index, picture in enumerate(pictures):
            if index == 0:
                stream.codec_context.width, stream.codec_context.height = picture.size
            container.mux(stream.encode(av.VideoFrame.from_image(picture)))
        container.mux(stream.encode())


def make_footage(folder: Path, clip: Path, frames: int, size: tuple[int, int]) -> None:
    """A pan across blotches of several sizes, with a little grain."""
    random, (height, width) = np.random.default_rng(0), size
    layers = [random.integers(256, size=(height // k, width // k, 3), dtype=np.uint8) for k in (90, 20, 4)]
    wide = np.mean([Image.fromarray(layer).resize((width + frames, height)) for layer in layers], 0)
    folder.mkdir()
    for index in range(frames):
        grain = random.integers(-2, 3, (height, width, 1))
        photo = (wide[:, index : index + width] + grain).clip(0, 255).astype(np.uint8)
        Image.fromarray(photo).save(folder / f"{index:05d}.png", **SAVING["PNG"])
    write_clip(clip, map(Image.open, sorted(folder.iterdir())))


@click.command()
@click.option("--preset", default="tiny", show_default=True, help="Sets the networks' width and size.")
@click.option("--frames", default=64, show_default=True)
@click.option("--size", nargs=2, default=(540, 960), show_default=True, help="The footage's height and width.")
@click.option("--repeats", default=3, show_default=True, help="The median is shown.")
def main(preset: str, frames: int, size: tuple[int, int], repeats: int) -> None:
    with tempfile.TemporaryDirectory() as temporary:
        results, folder, clip, output = (Path(temporary, name) for name in ("results", "in", "in.mp4", "out"))

        def command(*arguments: object) -> None:
            result = CliRunner().invoke(bench, list(map(str, ["--results", results, *arguments])))
            if result.exit_code:
                raise click.ClickException(result.output or repr(result.exception))

        def seconds(job: Callable[[], object]) -> float:
            shutil.rmtree(output, ignore_errors=True)
            output.mkdir()
            started = time.perf_counter()
            job()
            return time.perf_counter() - started

        make_footage(folder, clip, frames, size)
        cpu = ("--device", "cpu")
        for method in "cyclegan", "source-only":
            command("train", method, "--preset", preset, "--set", "steps=1", "--set", "batch=1", *cpu)
        jobs = {
            "translate, folder": (
                lambda: plain_folder(results, folder, output),
                lambda: command("translate", "cyclegan", folder, output, *cpu),
            ),
            "translate, video": (
                lambda: plain_video(results, clip, output),
                lambda: command("translate", "cyclegan", clip, output, *cpu),
            ),
            "predict": (
                lambda: plain_predict(results, folder, output),
                lambda: command("predict", "source-only", folder, output, "--no-previews", *cpu),
            ),
            "stress": (
                lambda: plain_stress(results, folder),
                lambda: command("stress", folder, "--translator", "cyclegan", "--model", "source-only", *cpu),
            ),
        }
        click.echo(f"{frames} frames of {size[1]}x{size[0]}, preset {preset}, {torch.get_num_threads()} threads")
        click.echo(f"{'':<20}{'plain (s)':>10}{'bench (s)':>10}{'speed-up':>10}{'frames/s':>10}")
        for name, pair in jobs.items():
            # In turns, so that a change in the machine's load falls on both.
            times = [[seconds(job) for job in pair] for _ in range(repeats)]
            plain, ours = map(statistics.median, zip(*times, strict=True))
            click.echo(f"{name:<20}{plain:>10.2f}{ours:>10.2f}{plain / ours:>9.2f}x{frames / ours:>10.1f}")
        for suffix in ".onnx", ".pt2":
            taken = seconds(lambda suffix=suffix: command("export", "cyclegan", output / f"model{suffix}"))
            click.echo(f"{'export, ' + suffix:<20}{'':>10}{taken:>10.2f}")


if __name__ == "__main__":
    main()
