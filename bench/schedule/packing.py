"""Jobs and plans as bytes, for another process. `pickle.loads` unpacks them."""

import io
from functools import cache
from typing import Any

import cloudpickle

CACHED = type(cache(print))


class Packer(cloudpickle.Pickler):
    """Also pickles cached local functions, which datasets' readers use and cloudpickle does not take."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, CACHED) and "<locals>" in getattr(value, "__qualname__", "<locals>"):
            return cache, (value.__wrapped__,)
        return super().reducer_override(value)


def pack(value: object) -> bytes:
    Packer(file := io.BytesIO()).dump(value)
    return file.getvalue()
