import torch

from bench.api import Adam, Objective, Phase, Step


class Level(Objective):
    def __init__(self, setup, *, lr):
        super().__init__()
        self.net, self.lr = torch.nn.Conv2d(3, 1, 1), lr

    def phases(self):
        return [Phase([self.losses], [Adam(self.net, lr=self.lr, betas=(0.9, 0.999))])]

    def losses(self, batch):
        return Step({"depth": (self.predict(batch.source) - batch.source["depth"]).abs().mean()})

    def predict(self, view):
        return 20 + 10 * self.net(view["image"]).tanh()
