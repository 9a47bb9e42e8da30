"""Each method's whole loss and its gradient, against its paper's equations written out plainly.

Only the networks are shared with the methods. The weights are the papers' own numbers, so the registry's are checked
too. docs/methods.md lists the departures that appear here, such as leaving out the pixels that a warp cannot see.
"""

import math

import pytest
import torch
import torch.nn.functional as F

from . import stages


def as_fine_as(maps, like):
    """A level of a nearest-neighbour pyramid."""
    stride = maps.shape[3] // like.shape[3]
    return maps[:, :, ::stride, ::stride]


def l1(a, b):
    return (a - b).abs().mean()


def fools(critic, fake):
    return ((critic(fake) - 1) ** 2).mean()


def tells_apart(critic, real, fake):
    return 0.5 * (((critic(real) - 1) ** 2).mean() + (critic(fake.detach()) ** 2).mean())


def sampled(image, pixels):
    """image(u + pixels, v), and where that lies inside the image."""
    height, width = image.shape[2:]
    v, u = torch.meshgrid(torch.arange(height), torch.arange(width), indexing="ij")
    u = u + pixels[:, 0]
    grid = torch.stack([2 * u / (width - 1) - 1, (2 * v / (height - 1) - 1).expand_as(u)], 3)
    return F.grid_sample(image, grid, align_corners=True), ((u >= 0) & (u <= width - 1))[:, None]


def mean_where(values, mask):
    return values[mask.expand_as(values)].mean()


def appearance(image, other, pixels):
    """Godard et al., equation 2, for pictures in [-1, 1]."""
    x = (as_fine_as(image, pixels) + 1) / 2
    y, seen = sampled((as_fine_as(other, pixels) + 1) / 2, pixels)
    mean_x, mean_y, xx, yy, xy = (F.avg_pool2d(values, 3, 1) for values in (x, y, x * x, y * y, x * y))
    luminance = (2 * mean_x * mean_y + 0.01**2) / (mean_x**2 + mean_y**2 + 0.01**2)
    structure = (2 * (xy - mean_x * mean_y) + 0.03**2) / (xx - mean_x**2 + yy - mean_y**2 + 0.03**2)
    window_seen = F.max_pool2d((~seen).float(), 3, 1) == 0
    dissimilarity = ((1 - luminance * structure) / 2).clamp(0, 1)
    return 0.85 * mean_where(dissimilarity, window_seen) + 0.15 * mean_where((x - y).abs(), seen)


def smooth(y, image):
    """Godard et al., equation 3."""
    image = as_fine_as(image, y)
    total = 0
    for values, colours in (y, image), (y.mT, image.mT):
        edges = (colours[..., 1:] - colours[..., :-1]).abs().mean(1, keepdim=True)
        total += ((values[..., 1:] - values[..., :-1]).abs() * torch.exp(-edges)).mean()
    return total


def supervision(outputs, depth_m, max_depth_m):
    total = 0
    for y in outputs:
        truth_m = as_fine_as(depth_m, y).clamp(max=max_depth_m)
        total += mean_where((y - (2 * truth_m / max_depth_m - 1)).abs(), truth_m > 0)
    return total


def geometry(outputs, target):
    """The left view is the right one at u - focal length x baseline / depth."""
    total = 0
    for y in outputs:
        focal_baseline = target["stereo"].view(-1, 1, 1, 1) * y.shape[3]
        total += appearance(target["image"], target["right"], -focal_baseline / (655.35 * (y + 1) / 2))
    return total


def smoothness(outputs, image):
    return sum(smooth(y, image) / 2**scale for scale, y in enumerate(outputs))


def losses_of(phase, batch):
    """The phase's terms by name, and the batch with what it keeps for the next."""
    terms = {}
    for function in phase.losses:
        step = function(batch)
        terms |= {name: terms.get(name, 0) + term for name, term in step.losses.items()}
        batch = batch._replace(kept=batch.kept | {name: value.detach() for name, value in step.keep.items()})
    return terms, batch


def assert_same(phase, terms, expected, learners):
    """Term by term; and the phase gives `learners`, and nothing else, the gradient of the expected sum."""
    torch.testing.assert_close(terms, expected, rtol=1e-4, atol=0)
    groups = [[weight for weight in learner.parameters() if weight.requires_grad] for learner in learners]
    updated = {weight for optimiser in phase.optimisers for weight in optimiser.parameters}
    assert updated == {weight for group in groups for weight in group}
    for group in groups:
        found, wanted = (gradient(sum(losses.values()), group) for losses in (terms, expected))
        assert (found - wanted).norm() < 0.01 * wanted.norm()  # rounding flips a few ReLUs and L1 signs


def gradient(loss, weights):
    parts = torch.autograd.grad(loss, weights, retain_graph=True, materialize_grads=True)
    return torch.cat([part.flatten() for part in parts])


@pytest.mark.parametrize("look", ["target", "source"])
def test_gasda_s_one_way_stages(look):
    training = stages.training("gasda", "depth", f"depth-{look}")
    model, batch = training.objective, training.batch(0)
    synthetic, left = batch.source["image"], batch.target["image"]
    fed = [model.translator(synthetic), left] if look == "target" else [synthetic, model.translator(left)]
    outputs = model.net(torch.cat(fed))
    on_source, on_target = [y[: len(left)] for y in outputs], [y[len(left) :] for y in outputs]
    expected = {
        "depth": supervision(on_source, batch.source["depth"], 655.35),
        "geometry": geometry(on_target, batch.target),
        "smoothness": 0.01 * smoothness(on_target, left),
    }
    (phase,) = model.phases()
    assert_same(phase, losses_of(phase, batch)[0], expected, [model.net])


def test_gasda_s_joint_stage():
    training = stages.training("gasda", "depth")
    training.settle_batch_norm()
    model, batch = training.objective, training.batch(0)
    style, synthetic, left = model.style, batch.source["image"], batch.target["image"]
    fake_target, fake_source = style.to_target(synthetic), style.to_source(left)
    on_source = model.target_net(fake_target), model.source_net(synthetic)
    on_target = model.target_net(left), model.source_net(fake_source)
    expected = {
        "adversarial": fools(style.target_critic, fake_target) + fools(style.source_critic, fake_source),
        "cycle": l1(style.to_source(fake_target), synthetic) + l1(style.to_target(fake_source), left),
        "identity": 30 * (l1(style.to_target(left), left) + l1(style.to_source(synthetic), synthetic)),
        "depth": 50 * sum(supervision(outputs, batch.source["depth"], 655.35) for outputs in on_source),
        "geometry": 50 * sum(geometry(outputs, batch.target) for outputs in on_target),
        "smoothness": 0.01 * sum(smoothness(outputs, left) for outputs in on_target),
        "consistency": 50 * sum(map(l1, *on_target)),
    }
    generate, criticise = model.phases()
    terms, batch = losses_of(generate, batch)
    assert_same(generate, terms, expected, [model.target_net, model.source_net, style.to_target, style.to_source])

    of_target = tells_apart(style.target_critic, left, fake_target)
    of_source = tells_apart(style.source_critic, synthetic, fake_source)
    critics = [style.target_critic, style.source_critic]
    assert_same(criticise, losses_of(criticise, batch)[0], {"critic": of_target + of_source}, critics)


def test_t2net():
    training = stages.training("t2net", "depth")
    model, batch = training.objective, training.batch(0)
    real = batch.target["image"]
    fake, unchanged = model.to_target(torch.cat([batch.source["image"], real])).split(len(real))
    fake_features, real_features = model.net.encoder(fake)[-1], model.net.encoder(real)[-1]
    expected = {
        "adversarial": fools(model.image_critic, fake),
        "identity": 100 * l1(unchanged, real),
        "features": 0.1 * fools(model.feature_critic, fake_features),
        "depth": 100 * supervision(model.net(fake), batch.source["depth"], 80),
        "smoothness": 0.1 * smoothness(model.net(real), real),
    }
    generate, criticise = model.phases()
    terms, batch = losses_of(generate, batch)
    assert_same(generate, terms, expected, [model.net, model.to_target])

    expected = {
        "image critic": tells_apart(model.image_critic, real, fake),
        "feature critic": tells_apart(model.feature_critic, real_features.detach(), fake_features),
    }
    assert_same(criticise, losses_of(criticise, batch)[0], expected, [model.image_critic, model.feature_critic])
    assert (generate.every, criticise.every) == (1, 5)


def test_monodepth():
    training = stages.training("monodepth", "depth")
    model, batch = training.objective, training.batch(0)
    left, right = batch.target["image"], batch.target["right"]
    expected = dict.fromkeys(["appearance", "smoothness", "consistency"], 0)
    for output in model.net(left):
        width = output.shape[3]
        of_left, of_right = 0.3 * output[:, :1].sigmoid(), 0.3 * output[:, 1:].sigmoid()
        # A point lies further left in the right view.
        to_right_view, to_left_view = -of_left * width, of_right * width
        expected["appearance"] += appearance(left, right, to_right_view) + appearance(right, left, to_left_view)
        both = smooth(of_left, (left + 1) / 2) + smooth(of_right, (right + 1) / 2)
        expected["smoothness"] += 0.1 * both * width / left.shape[3]
        for own, other, pixels in (of_left, of_right, to_right_view), (of_right, of_left, to_left_view):
            projected, seen = sampled(other, pixels)
            expected["consistency"] += mean_where((own - projected).abs(), seen)
    (phase,) = model.phases()
    assert_same(phase, losses_of(phase, batch)[0], expected, [model.net])


def test_grl_s_encoder_ascends_the_domain_loss_that_its_head_descends():
    training = stages.training("grl", "depth")
    model, batch = training.objective, training.batch(0)._replace(progress=torch.tensor(0.1))
    logits = model.domain_head(model.net.encoder(torch.cat([batch.source["image"], batch.target["image"]]))[-1])
    domains = torch.zeros_like(logits)
    domains[len(logits) // 2 :] = 1
    expected, found = F.binary_cross_entropy_with_logits(logits, domains), model.losses(batch).losses["domain"]
    torch.testing.assert_close(found, expected)
    for part, factor in (model.domain_head, 1), (model.net.encoder, 1 - 2 / (1 + math.exp(-10 * 0.1))):
        ours, plain = (gradient(loss, list(part.parameters())) for loss in (found, expected))
        assert (ours - factor * plain).norm() < 0.01 * ours.norm()


@pytest.fixture
def stylegan2():
    training = stages.training("stylegan2", "translation", size=[32, 32], width=2)
    return training.objective, training.batch(0)


def test_stylegan2_s_r1_penalty(stylegan2):
    """gamma / 2 times the mean squared norm of the critic's gradient at real images, at 16 times every 16th step."""
    model, batch = stylegan2
    real = batch.target["image"].clone().requires_grad_()
    slopes = sum(torch.autograd.grad(logit, real, create_graph=True)[0] for logit in model.critic(real))
    expected = 16 * 1 / 2 * sum(slope.norm() ** 2 for slope in slopes) / len(real)
    phase = model.phases()[3]
    assert phase.every == 16
    assert_same(phase, losses_of(phase, batch)[0], {"r1": expected}, [model.critic])


def test_stylegan2_s_path_length_penalty(stylegan2, monkeypatch):
    """Equation 4, with weight 2, at 4 times every 4th step. As in the official code, the lengths are scaled by the
    numbers of pixels and of styles, and their running mean moves by 0.01 before it is used."""
    model, batch = stylegan2
    generator, phase = model.generator.eval(), model.phases()[1]  # with its fixed noise
    torch.manual_seed(0)
    latents, probe = torch.randn(2 * generator.styles, generator.latent), torch.randn(2, 3, 32, 32)
    ws = generator.map(latents).view(2, generator.styles, -1)
    monkeypatch.setattr(model, "styles", lambda count, device: {2: ws}[count])  # half of the batch
    monkeypatch.setattr(torch, "randn", lambda shape, device: probe.view(shape))

    lengths = []
    for w, y in zip(ws, probe, strict=True):
        _, product = torch.autograd.functional.vjp(generator, w[None], y[None], create_graph=True)
        lengths.append(product.norm() / math.sqrt(32 * 32 * generator.styles))
    lengths, mean = torch.stack(lengths), 0
    assert phase.every == 4
    for _ in range(2):
        mean += 0.01 * (lengths.mean().item() - mean)
        expected = 4 * 2 * ((lengths - mean) ** 2).mean()
        assert_same(phase, losses_of(phase, batch)[0], {"path length": expected}, [generator])
