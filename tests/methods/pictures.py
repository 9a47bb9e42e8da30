"""Made-up pictures with every field that a stage can read. The golden numbers rest on them, so they never change."""

import numpy as np

FRAMES = 8
FIRST_FRAME = {"source": 0, "target": 100, "held out": 200}
DISPARITY = 2  # pixels


def pattern(frames, size, layer, shift=0):
    """N x H x W x 1 in [0, 1]: waves whose direction and phase differ with the frame and the layer."""
    frame = frames[:, None, None, None]
    down = (np.arange(size[0]) / size[0])[:, None, None]
    across = ((np.arange(size[1]) + shift) / size[1])[:, None]
    angle, phase = 2.4 * frame + 1.1 * layer, 1.7 * frame + 0.7 * layer**2
    coarse = np.sin(7 * (np.cos(angle) * across + np.sin(angle) * down) + phase)
    fine = np.sin(41 * across + phase) * np.sin(29 * down + angle)
    return 0.5 + 0.4 * coarse + 0.1 * fine


def photo(frames, size, foggy, shift=0):
    colours = np.concatenate([pattern(frames, size, layer, shift) for layer in range(3)], 3)
    return np.uint8(255 * (0.45 + 0.5 * colours if foggy else 0.7 * colours))


def fields(part, size, names):
    """Arrays as the cache holds them. Depth and labels follow from the red channel, and the target is foggy."""
    frames, foggy = FIRST_FRAME[part] + np.arange(FRAMES), part == "target"
    red, unknown = pattern(frames, size, 0), pattern(frames, size, 3) > 0.88
    depth_m = 2 + 100 * red**2
    known = {
        "image": photo(frames, size, foggy),
        "right": photo(frames, size, foggy, DISPARITY),
        "pair": photo(frames, size, not foggy),
        "depth": np.float16(np.where(unknown, 0, depth_m)),
        "matches": np.float16(np.where(unknown, 0, 0.8 * depth_m)),
        "distance": np.float16(depth_m),
        "guide": np.float16(1 - 2 * red),
        "label": np.uint8(np.where(unknown, 255, 11.9 * red)),
        "class_ids": np.uint8(1 + 5.9 * red),
        "instance_ids": np.uint8(np.where(pattern(frames, size, 4) > 0.7, 1 + 2.9 * red, 0)),
        "focal": np.float32(1.5 + frames % FRAMES / 10),
        # So wide a rig that the hundreds of metres of an untrained network still shift by pixels.
        "stereo": np.float32(8 + frames % FRAMES),
    }
    return {name: known[name] for name in names}
