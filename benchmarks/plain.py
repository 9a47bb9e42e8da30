"""The baseline: eager float32 PyTorch with its standard kernels and layout, and Pillow for every image of every step.

It trains the same objectives as bench does, so the networks and losses are the same by construction. Where the official
code works differently, it follows that: one backward pass for both halves of CycleGAN, and a whole U-Net in DACL's
contrastive stage.
"""

import random

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image, ImageEnhance

from bench.api import Batch
from bench.data.cache import PHOTOS
from bench.engine.rates import rate_factor
from bench.nn.unet import Decoder
from bench_plugins.adaptation.dacl import Contrast
from bench_plugins.translators.cyclegan import CycleGAN


class PlainStepper:
    def __init__(self, objective, recipe, device="cpu"):
        self.objective, self.recipe = objective.to(device), recipe
        self.phases = objective.phases()
        self.optimisers = {
            adam: torch.optim.Adam(adam.parameters, adam.lr, adam.betas, weight_decay=adam.weight_decay)
            for phase in self.phases
            for adam in phase.optimisers
        }
        if isinstance(objective, Contrast):
            for encoder in objective.query.encoder, objective.key.encoder:
                add_unused_decoder(encoder, objective.query.head[0].in_features // 8, device)

    def __call__(self, batch, step):
        totals = {}
        for phase in (phase for phase in self.phases if step % phase.every == 0):
            self.objective.requires_grad_(False)
            for parameter in (parameter for adam in phase.optimisers for parameter in adam.parameters):
                parameter.requires_grad_(True)
            loss = 0
            for function in phase.losses:
                result = function(batch)
                batch.kept.update({name: value.detach() for name, value in result.keep.items()})
                for name, term in result.losses.items():
                    totals[name] = totals.get(name, 0) + term.detach()
                loss = loss + sum(result.losses.values())
                if function == phase.losses[-1] or not isinstance(self.objective, CycleGAN):
                    loss.backward()
                    loss = 0
            for adam in phase.optimisers:
                self.optimisers[adam].param_groups[0]["lr"] = adam.lr * rate_factor(
                    self.recipe, step / self.recipe.steps
                )
                self.optimisers[adam].step()
                self.optimisers[adam].zero_grad()
        with torch.no_grad():
            self.objective.after_step(batch)
        return totals


def add_unused_decoder(encoder, width, device):
    decoder = Decoder(width, 1, torch.nn.PReLU()).to(device).requires_grad_(False)

    def run(_encoder, _inputs, maps):
        decoder(maps)

    encoder.register_forward_hook(run)


def load_sample(frame, recipe):
    height, width = recipe.size
    stored = (width + recipe.margin, height + recipe.margin)
    left, top = random.randint(0, recipe.margin), random.randint(0, recipe.margin)
    flip, jitter = random.random() < 0.5, recipe.jitter and random.random() < 0.5
    angle = random.uniform(-1, 1) * recipe.rotate * (random.random() < 0.5 and "right" not in frame.fields)
    factors = [random.uniform(1 - recipe.jitter, 1) for _ in range(3)]
    sample = {}
    for name, field in frame.fields.items():
        if name == "stereo":
            sample[name] = torch.tensor(float(field.read()))
            continue
        photo = name in PHOTOS
        image = Image.open(field.files[0]).convert("RGB") if photo else Image.fromarray(field.read())
        image = image.resize(stored, Image.Resampling.BICUBIC if photo else Image.Resampling.NEAREST)
        image = image.crop((left, top, left + width, top + height)).rotate(angle)
        image = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if flip else image
        if photo and jitter:
            changes = ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color
            for change, factor in zip(changes, factors, strict=True):
                image = change(image).enhance(factor)
        value = torch.from_numpy(np.array(image))
        sample[name] = value.permute(2, 0, 1) / 127.5 - 1 if photo else value.long() if name == "label" else value[None]
    if flip and "right" in sample:
        sample["image"], sample["right"] = sample["right"], sample["image"]
    return sample


def load_batch(job, step, device="cpu"):
    views = {"source": {}, "target": {}}
    for domain, frames in job.frames.items():
        indices = random.choices(range(len(frames)), k=job.config.recipe.batch)
        samples = [load_sample(frames[index], job.config.recipe) | {"index": torch.tensor(index)} for index in indices]
        views[domain] = {name: torch.stack([sample[name] for sample in samples]).to(device) for name in samples[0]}
    return Batch(**views, progress=torch.tensor(step / job.config.steps, device=device), kept={})


def depth_scores(truth, prediction, cap):
    """The seven metrics of one frame, from the whole prediction enlarged to the truth's size."""
    height, width = truth.shape
    prediction = F.interpolate(torch.from_numpy(prediction)[None, None], truth.shape, mode="bilinear")[0, 0].numpy()
    mask = np.zeros(truth.shape, bool)
    mask[int(0.40810811 * height) : int(0.99189189 * height), int(0.03594771 * width) : int(0.96405229 * width)] = True
    mask &= (truth > 1e-3) & (truth < cap)
    truth, prediction = truth[mask], prediction[mask].clip(1e-3, cap)
    error, ratio = truth - prediction, np.maximum(truth / prediction, prediction / truth)
    relative = [np.mean(abs(error) / truth), np.mean(error**2 / truth)]
    roots = [np.sqrt(np.mean(error**2)), np.sqrt(np.mean(np.log(ratio) ** 2))]
    return [*relative, *roots, *(np.mean(ratio < 1.25**power) for power in (1, 2, 3))]
