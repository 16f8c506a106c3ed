"""E2C's default objective in PyTorch: the same networks, loss and optimiser, from the same first weights."""

import math

import numpy as np
import torch
from torch import nn
from torch.nn import functional

TAILS, LEAP, FIRST_STEP = 10, 6, 0.3


def parameter(array):
    return nn.Parameter(torch.tensor(np.asarray(array)))


def perceptron(theirs):
    layers = []
    for layer in theirs.layers:
        layers += [linear := nn.Linear(layer.in_features, layer.out_features), nn.SiLU()]
        linear.weight, linear.bias = parameter(layer.weight), parameter(layer.bias)
    return nn.Sequential(*layers[:-1])


def convolution(theirs):
    """For images of even sides, which "same" padding extends by one more after than before."""
    layer = nn.Conv2d(theirs.in_channels, theirs.out_channels, theirs.kernel_size, stride=2)
    layer.weight, layer.bias = parameter(theirs.weight), parameter(theirs.bias.ravel())
    before = theirs.kernel_size[0] // 2 - 1
    return nn.Sequential(nn.ZeroPad2d((before, before + 1) * 2), layer, nn.SiLU())


def log_normal(standard, sd):
    return (-(standard**2) / 2 - math.log(2 * math.pi) / 2 - torch.log(sd)).sum()


class Contrastive(nn.Module):
    def __init__(self, networks, data):
        super().__init__()
        encoder, transition = networks.encoder, networks.transition
        self.encoder = nn.Sequential(*map(convolution, encoder.convolutions), nn.Flatten(), perceptron(encoder.dense))
        self.encoder.to(memory_format=torch.channels_last)
        self.network, self.scale = perceptron(transition.network), parameter(networks.scale.weights)
        fence = transition.fence
        self.normals, self.places, self.pushes = map(parameter, (fence.normals, fence.places, fence.pushes))
        self.first, self.ahead, self.action = map(torch.tensor, data.runs)
        self.seen = torch.tensor(data.images / np.float32(255) - data.mean if data.seen is None else data.seen)

    def fence(self, code):
        return functional.relu(code @ self.normals - self.places) @ self.pushes

    def parts(self, code):
        """The move without an action, and what each action adds."""
        parts = FIRST_STEP * self.network(code).unflatten(1, (-1, code.shape[1]))
        return parts[:, 0] * (parts[:, 1] * code).sum(1, keepdim=True) / FIRST_STEP + parts[:, 2], parts[:, 3:]

    def forward(self, rows, noise, done):
        count, dim = noise.shape[1:]
        first, ahead, steps = self.first[rows], self.ahead[rows], torch.arange(LEAP)
        leaps = torch.minimum(ahead, 1 + torch.arange(count) % LEAP)
        actions = self.action[rows[:, None] + steps * (steps < ahead[:, None]), :, None]
        blur = 0.02 + torch.stack([0 * done, 0.3 * (1 - 2 * done).clamp(0) ** 2])[:, None, None]
        codes = self.encoder(self.seen[torch.cat([first, first + leaps])])[:, :dim] + (blur * noise).flatten(0, 1)
        code, later = codes.chunk(2)

        path, pushes = [code], []
        for step in range(LEAP):
            drift, push = self.parts(path[-1])
            moved = path[-1] + drift + (actions[:, step] * push).sum(1)
            path.append(moved + self.fence(moved))
            pushes.append(push)
        centre, scale = torch.stack(path, 1)[torch.arange(count), leaps], FIRST_STEP * torch.exp(10 * self.scale)

        constant = math.lgamma((TAILS + 1) / 2) - math.lgamma(TAILS / 2) - math.log(TAILS * math.pi) / 2
        elbo = log_normal(code, torch.ones(())) - log_normal(noise, blur)
        elbo += (constant - scale.log() - (TAILS + 1) / 2 * torch.log1p(((later - centre) / scale) ** 2 / TAILS)).sum()
        squares = sum(((later[:, None, axis] - centre[:, axis]) / scale[axis]) ** 2 for axis in range(dim))
        elbo += functional.log_softmax(-(TAILS + dim) / 2 * torch.log1p(squares / TAILS), 1).trace()
        mean = codes.mean(0)
        cov = (codes - mean).T @ (codes - mean) / len(codes) + 1e-6 * torch.eye(dim)
        root = torch.linalg.cholesky_ex(cov).L
        elbo -= 10 * count * ((mean @ mean + cov.trace() - dim) / 2 - root.diagonal().log().sum())
        bend = (actions[:, 0] * (pushes[0] - pushes[0].roll(1, 0))).sum(1)
        elbo -= 20 * ((bend**2).sum(1) + 1e-6).sqrt().sum() + 10 * self.fence(code).abs().sum()
        return -elbo / count


class Training:
    def __init__(self, amortised, networks, steps, compiled):
        self.amortised, self.steps, self.elbo = amortised, steps, np.zeros(steps)
        self.module, self.generator = Contrastive(networks, amortised.data), torch.Generator().manual_seed(0)
        self.loss = torch.compile(self.module) if compiled else self.module
        self.weights = list(self.module.parameters())
        self.adam = torch.optim.AdamW(self.weights, weight_decay=0.02, fused=True)

    def advance(self, steps):
        for step in steps:
            done, batch = (step + 0.5) / self.steps, self.amortised.batch
            rows = torch.randint(self.amortised.rows, (batch,), generator=self.generator)
            noise = torch.randn(2, batch, len(self.module.scale), generator=self.generator)
            self.adam.zero_grad()
            (loss := self.loss(rows, noise, torch.tensor(done))).backward()
            nn.utils.clip_grad_norm_(self.weights, 10, foreach=True)
            self.adam.param_groups[0]["lr"] = 3e-3 * min(done / 0.02, math.cos(math.pi / 2 * done) ** 2)
            self.adam.step()
            self.elbo[step] = -loss.item()
