"""One person's fitted face as the model for their other scans, so that points do not slide."""

from dataclasses import replace

import numpy as np

from gmapkit.mesh.face.prior import first_identity_mode
from gmapkit.mesh.face.shape_fit import Fit, ShapeModel

# The shares of their usual spread that are left, for expressions that the actions lack.
IDENTITY_SHARE, WARP_SHARE = 0.02, 0.4


def personal_model(model: ShapeModel, fit: Fit, face: np.ndarray) -> ShapeModel:
    """`model` around the (V, 3) `face` that `fit` led to, with little left to vary but actions."""
    modes = model.modes.copy()
    modes[:, :, first_identity_mode(model) :] *= IDENTITY_SHARE
    resting = (model.resting + fit.weights[: len(model.actions)]).clip(0, 1.6)
    return replace(model, mean=face, modes=modes, warps=model.warps * WARP_SHARE, resting=resting)
