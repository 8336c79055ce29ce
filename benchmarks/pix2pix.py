"""The paired baseline of the paper's Table 1: pix2pix (Isola et al., 2017) on the geometric map.

A U-Net learns from true pairs, by an L1 loss of weight 100 and a PatchGAN. To be a fair rival, it
has the default recipe's map, units and batch, adds its output to its input, and serves all labels.
"""

from itertools import pairwise

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

from gmapkit.data.sample import true_edits
from gmapkit.models.layers import LEAK
from gmapkit.models.precision import compute_dtype
from gmapkit.models.residual.generator import UNIT_MM
from gmapkit.training.residual.recipe import BATCH_SIZES, MAP_SIZE, WIDTH

L1_WEIGHT, LEARNING_RATE = 100, 2e-3
LABEL_PLANES = 10


class UNet(nn.Module):
    def __init__(self, label_width):
        super().__init__()
        channels = [WIDTH, 2 * WIDTH, 4 * WIDTH, 4 * WIDTH, 8 * WIDTH]
        self.down = nn.ModuleList(nn.Conv2d(a, b, 4, 2, 1) for a, b in pairwise([3, *channels]))
        self.labels = nn.ModuleList(nn.Linear(2 * label_width, 2 * c) for c in channels)
        self.up = nn.ModuleList(
            nn.ConvTranspose2d(b if b == channels[-1] else 2 * b, a, 4, 2, 1)
            for a, b in pairwise([3, *channels])
        )
        nn.init.zeros_(self.up[0].weight)

    def forward(self, x, labels):
        skips = []
        for convolution, modulation in zip(self.down, self.labels, strict=True):
            scale, shift = (3 * modulation(labels))[..., None, None].chunk(2, 1)
            x = F.leaky_relu(convolution(x) * (1 + scale) + shift, LEAK)
            skips.append(x)
        for convolution, skip in zip(self.up[:0:-1], skips[-2::-1], strict=True):
            x = torch.cat([F.leaky_relu(convolution(x), LEAK), skip], 1)
        return self.up[0](x).float()


class PatchCritic(nn.Module):
    def __init__(self, label_width):
        super().__init__()
        self.planes = nn.Linear(2 * label_width, LABEL_PLANES)
        layers = []
        for a, b in pairwise([6 + LABEL_PLANES, WIDTH, 2 * WIDTH, 4 * WIDTH]):
            layers += [nn.Conv2d(a, b, 4, 2, 1), nn.LeakyReLU(LEAK)]
        self.layers = nn.Sequential(*layers, nn.Conv2d(4 * WIDTH, 1, 3, 1, 1))

    def forward(self, image, change, labels):
        planes = self.planes(labels)[..., None, None].expand(-1, -1, *image.shape[2:])
        return self.layers(torch.cat([image, change, planes], 1)).float()


def train_pix2pix(sample, schema, gmap, steps, seed, device):
    """Returns a `baselines.Method`, trained on the edits from each subject's face at rest."""
    torch.manual_seed(seed)
    rng, faces = np.random.default_rng(seed), sample.faces
    pairs = true_edits(schema, faces.labels, faces.subjects, sample.rows)
    gmap = gmap.resized(MAP_SIZE).to(device)
    generator, critic = (
        net(schema.width).to(device, memory_format=torch.channels_last)
        for net in (UNet, PatchCritic)
    )
    adams = [torch.optim.Adam(n.parameters(), betas=(0.5, 0.999)) for n in (generator, critic)]
    dtype = compute_dtype("auto", device)

    def image(vertices):
        return gmap.rasterize(torch.tensor(vertices, device=device)) / UNIT_MM

    def condition(source, target):
        return torch.tensor(np.hstack([source, target]), device=device).nan_to_num()

    for step in range(steps):
        before, after = pairs[rng.integers(len(pairs), size=BATCH_SIZES[device.type])].T
        x, truth = image(faces[before] - faces.template), image(faces[after] - faces[before])
        labels = condition(faces.labels[before], faces.labels[after])
        with torch.autocast(device.type, dtype, enabled=dtype != torch.float32):
            fake = generator(x, labels) * gmap.mask
            real_scores, fake_scores = (critic(x, each, labels) for each in (truth, fake))
        losses = (
            F.softplus(-fake_scores).mean() + L1_WEIGHT * F.l1_loss(fake, truth),
            F.softplus(-real_scores).mean() + F.softplus(fake_scores).mean(),
        )
        for loss, adam in zip(losses, adams, strict=True):
            adam.zero_grad()
            loss.backward(inputs=adam.param_groups[0]["params"], retain_graph=True)
        for adam in adams:
            adam.param_groups[0]["lr"] = LEARNING_RATE * min(1, 2 * (1 - step / steps))
            adam.step()

    @torch.no_grad()
    def edit(vertices, source, target):
        drawn = generator(image(vertices - faces.template), condition(source, target))
        return vertices + gmap.sample(drawn * UNIT_MM).cpu().numpy()

    return edit
