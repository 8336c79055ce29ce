"""A registration's picture: the scan, the fitted template, and the distance between them."""

import numpy as np

from gmapkit.mesh.mesh import Mesh
from gmapkit.mesh.normals import unit_vectors
from gmapkit.mesh.registration import Registration
from gmapkit.mesh.scan import Samples
from gmapkit.pictures.heat import heat_colours
from gmapkit.pictures.render import View, render
from gmapkit.pictures.sheet import contact_sheet

HEAT_LIMIT_MM = 1.0
INFERRED = (0.45, 0.62, 0.85)
YAWS = (0, 50)


def fit_picture(
    scan: Mesh, template: Mesh, registration: Registration, size: int = 320
) -> np.ndarray:
    """(H, W, 3) uint8, from the front and the side, in the pose in which the face was found."""
    upright = registration.pose.inverse()
    fit = upright.apply(registration.vertices)
    if len(scan.faces):
        usable = np.isfinite(scan.vertices).all(axis=1)
        vertices = np.where(usable[:, None], scan.vertices, registration.vertices[0])
        shown = upright.apply(vertices), scan.faces[usable[scan.faces].all(axis=1)]
    else:
        shown = _splats(registration.skin.moved(upright))
    distances = registration.distances * registration.report.millimetres_per_unit
    colours = heat_colours(distances, HEAT_LIMIT_MM)
    colours[np.isnan(distances)] = INFERRED

    pictures = []
    for yaw in YAWS:
        view = View.around(fit, yaw)
        pictures += [
            render(*shown, size, view=view),
            render(fit, template.faces, size, view=view),
            render(fit, template.faces, size, view=view, colours=colours),
        ]
    captions = ["scan", "poor fit" if registration.report.problems else "fit", "blue: inferred"]
    return contact_sheet(pictures, captions, columns=3, heat_scale=(HEAT_LIMIT_MM, "mm"))


def _splats(samples: Samples) -> tuple[np.ndarray, np.ndarray]:
    """A small triangle in the tangent plane of each point of a cloud."""
    across = unit_vectors(np.cross(samples.normals, [0.1, 1, 0.01]))
    along = np.cross(samples.normals, across)
    corners = np.stack([across, 0.87 * along - across / 2, -0.87 * along - across / 2], axis=1)
    vertices = (samples.points[:, None] + 2 * samples.spacing * corners).reshape(-1, 3)
    return vertices, np.arange(len(vertices)).reshape(-1, 3)
