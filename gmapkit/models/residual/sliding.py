"""Taking out how far a registration slid along the skin."""

import torch
from torch import Tensor

from gmapkit.mesh.normals import vertex_normals

MAX_POINTS = 2500
MIN_TANGENT_WEIGHT = 1e-3
EQUAL_TRUST_MM = 0.27
"""Where the basis misses the surface by this much, points count as much along it as across it."""


def undo_sliding(face: Tensor, triangles: Tensor, mean: Tensor, basis: Tensor) -> Tensor:
    """Move a registered face's (N, 3) vertices along its surface, to where the basis has them.

    Registration finds the surface to a twentieth of a millimetre, and each point on it only to
    about one, which is as much as a frown moves. So the basis (R, 3N) is fitted to the tangent
    planes. That is trusted only as far as the basis explains the surface.
    """
    normals = torch.from_numpy(vertex_normals(face.cpu().numpy(), triangles.cpu().numpy())).to(face)
    some = slice(None, None, 1 + len(face) // MAX_POINTS)
    modes, offsets = basis.unflatten(1, (-1, 3))[:, some], (face - mean)[some]
    across, gaps = (modes * normals[some]).sum(2), (offsets * normals[some]).sum(1)
    modes = modes.flatten(1)
    planes, points = across @ across.T, modes @ modes.T
    damping = 1e-6 * torch.eye(len(basis), device=basis.device)

    def fit(weight: Tensor | float) -> Tensor:
        pull = across @ gaps + weight * modes @ offsets.flatten()
        return torch.linalg.solve(planes + weight * points + damping, pull)

    misfit = (gaps - fit(MIN_TANGENT_WEIGHT) @ across).square().mean() / EQUAL_TRUST_MM**2
    weight = misfit.square().clamp_min(MIN_TANGENT_WEIGHT)
    return face + ((fit(weight) - fit(1e4)) @ basis).view_as(face)
