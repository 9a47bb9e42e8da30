"""Pictures that two splits or two domains share, pixel for pixel, however their files were saved."""

import hashlib
from collections.abc import Sequence

from bench.data import video
from bench.data.dataset import Field, Frame
from bench.data.fingerprint import facts, field_digests
from bench.data.images import PHOTO_FORMATS, opened, read_photo
from bench.errors import BenchError, some


def equal_pictures(train: Sequence[Frame], test: Sequence[Frame]) -> list[tuple[Frame, Frame]]:
    """(training frame, test frame) for each test picture that is a training picture.

    Only pictures of a size that both sides have are decoded, and each file only once in the life of the cache.
    """
    keys = [field_digests(frames, "image") for frames in (train, test)]
    pictures = {key: frame.fields["image"] for key, frame in zip([*keys[0], *keys[1]], [*train, *test], strict=True)}
    sizes = facts("size", pictures, _size)
    both = {sizes[key] for key in keys[0]} & {sizes[key] for key in keys[1]}
    pixels = facts("pixels", {key: picture for key, picture in pictures.items() if sizes[key] in both}, _pixels)
    trained = {pixels[key]: frame for key, frame in zip(keys[0], train, strict=True) if key in pixels}
    return [
        (trained[pixels[key]], frame) for key, frame in zip(keys[1], test, strict=True) if pixels.get(key) in trained
    ]


def require_two_domains(source: Sequence[Frame], target: Sequence[Frame]) -> None:
    """Refuse to learn a translation between pictures that are mostly the same ones."""
    shared = [frame.name for _, frame in equal_pictures(source, target)]
    if 2 * len(shared) > min(len(source), len(target)):
        raise BenchError(
            f"The source and the target have {len(shared):,} of the same pictures, so there is nothing to translate: "
            f"{some(shared, 3)}. Give each domain its own folder, or one root with trainA/ and trainB/."
        )


def _size(picture: Field) -> str:
    """Its two sides, the shorter first, since a file may store the picture turned."""
    if picture.reader is video.read_frame:
        return str(sorted(video.size(picture.files[0])))
    if picture.reader is not read_photo:
        return str(sorted(picture.read().shape[:2]))
    with opened(picture.files[0], PHOTO_FORMATS) as image:
        return str(sorted(image.size))


def _pixels(picture: Field) -> str:
    photo = picture.read()
    return f"{photo.shape} {hashlib.sha256(photo.tobytes()).hexdigest()}"
