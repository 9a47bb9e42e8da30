"""Methods learn: on pictures that they never saw, they beat every answer that needs no training."""

from . import stages


def trained(method, task, **settings):
    training = stages.training(method, task, size=[32, 32], **settings)
    for step in range(training.steps):
        training.step(step)
    return training


def test_source_only_learns_depth_from_colour():
    training = trained("source-only", "depth", steps=80, lr_scale=100, max_depth=110, jitter=0)
    truth_m = training.held_out("distance")["distance"]
    blind_m = truth_m.median(0, keepdim=True).values  # the best that can be done without a look at the picture
    assert (training.predict() - truth_m).abs().mean() < 0.6 * (blind_m - truth_m).abs().mean()


def test_pix2pix_learns_fog():
    training = trained("pix2pix", "translation", steps=80, lr_scale=20, batch=2, margin=0)
    view = training.held_out("pair")
    clear, foggy = view["image"], view["pair"]
    blind = foggy.median(0, keepdim=True).values
    untrained_error = min((clear - foggy).abs().mean(), (blind - foggy).abs().mean())
    assert (training.predict() - foggy).abs().mean() < 0.6 * untrained_error
