"""What is read before the first stage trains."""

import av
import numpy as np

from bench.pipeline import preparation
from bench.pipeline.session import Session
from bench.planning.selection import Selection, named_rows, plans
from bench.store import Store


def write_video(path, frames):
    """Every frame is a PNG of its own."""
    random = np.random.default_rng(0)
    with av.open(path, "w") as container:
        stream = container.add_stream("png", rate=2, width=56, height=40, pix_fmt="rgb24")
        for _ in range(frames):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(random.integers(0, 256, (40, 56, 3), np.uint8))))
        container.mux(stream.encode())


def test_a_broken_frame_of_a_test_video_is_named_before_training(bench, results, tmp_path):
    write_video(path := tmp_path / "drive.mov", 100)
    whole = path.read_bytes()
    last = whole.rindex(b"\x89PNG")
    path.write_bytes(whole[:last] + bytes(100) + whole[last + 100 :])
    command = "train", "cyclegan", "--set", "steps=1", "--test", path
    assert f"{path} cannot be read as a video" in bench(*command, fails=True).stderr
    assert Store(results).stages() == []
    path.write_bytes(whole)
    bench(*command)


def test_a_test_set_is_fingerprinted_once_however_many_plans_share_it(results, monkeypatch):
    def fingerprinted(methods, seeds):
        seen, session, selection = [], Session(results), Selection(task="depth", settings={"steps": 1})
        monkeypatch.setattr(preparation, "fingerprint", lambda frames, field: seen.append(field) or "0")
        preparation.prepare(session, plans(session, named_rows(session.registry, methods, selection), selection, seeds))
        return seen

    alone = fingerprinted(["source-only"], 1)
    assert "image" in alone and fingerprinted(["source-only", "grl"], 3) == alone
