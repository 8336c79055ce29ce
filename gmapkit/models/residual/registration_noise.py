"""How registration changes a face's coordinates, for a model that reads other people's meshes."""

import torch
from torch import Tensor, nn

from gmapkit.models.residual.inference import Evidence

PRIOR_DEGREES_OF_FREEDOM = 10
MAX_PRECISION = 4.0


class RegistrationNoise(nn.Module):
    """Registered coordinates are the true ones, plus a bias, plus correlated noise.

    `whitening` makes those of resting faces standard normal. Its last `quiet` coordinates hardly
    respond to any action, so they tell how noisy or unusual one face is.
    """

    bias: Tensor
    offset_biases: Tensor
    whitening: Tensor
    colouring: Tensor
    """The inverse of `whitening`."""

    def __init__(self, components: int, actions: int) -> None:
        super().__init__()
        self.quiet = 2 * components // 3
        self.register_buffer("bias", torch.zeros(components))
        self.register_buffer("offset_biases", torch.zeros(actions, components))
        self.register_buffer("whitening", torch.eye(components))
        self.register_buffer("colouring", torch.eye(components))

    def evidence(self, coordinates: Tensor, offsets: Tensor, variations: Tensor) -> Evidence:
        whitened = (coordinates - self.bias) @ self.whitening
        squares = whitened[:, whitened.shape[1] - self.quiet :].square().sum(1, keepdim=True)
        precision = (PRIOR_DEGREES_OF_FREEDOM + self.quiet) / (PRIOR_DEGREES_OF_FREEDOM + squares)
        precision = precision.clamp_max(MAX_PRECISION).expand_as(whitened)
        return Evidence(whitened, precision, self.observed(offsets), variations @ self.whitening)

    def observed(self, offsets: Tensor) -> Tensor:
        """(..., actions, R) offsets as they appear in the evidence."""
        return (offsets + self.offset_biases) @ self.whitening

    def restored(self, whitened: Tensor) -> Tensor:
        """The evidence's (B, R) coordinates as the model's own."""
        return whitened @ self.colouring
