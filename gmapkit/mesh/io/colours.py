"""The colour of a mesh's surface, from its vertex colours and its colour textures."""

import io

import numpy as np

from gmapkit.mesh.io.files import appearance
from gmapkit.mesh.mesh import Mesh
from gmapkit.mesh.neighbours import PointTree
from gmapkit.mesh.surface import Surface, nearest_weights

UNPAINTED = 200


def colours_at(mesh: Mesh, points: np.ndarray) -> tuple[np.ndarray | None, list[str]]:
    """(P, 3) uint8 at the nearest places on the mesh, if it has any.

    The notes name the textures that could not be read.
    """
    notes: list[str] = []
    look = appearance(mesh, notes)
    pictures = {each.picture for each in look.materials if each.picture} if look else ()
    if mesh.colors is None and not pictures:
        return None, notes
    own = np.full((len(mesh.vertices), 3), UNPAINTED) if mesh.colors is None else mesh.colors[:, :3]
    finite = np.isfinite(mesh.vertices).all(axis=1)
    usable = np.flatnonzero(finite[mesh.faces].all(axis=1))
    if not len(usable):
        return own[finite][PointTree(mesh.vertices[finite]).nearest(points)[1]], notes
    nearest, weights = nearest_weights(Surface(mesh.vertices, mesh.faces[usable]), points)
    triangle = usable[nearest]
    colours = np.einsum("pk,pkc->pc", weights, own[mesh.faces[triangle]])
    for picture in pictures:
        assert look and look.layout
        if (pixels := _pixels(picture)) is None:
            notes.append("a texture is damaged, so it is left out.")
            continue
        on = np.array([each.picture == picture for each in look.materials])[look.slots[triangle]]
        corners = look.layout[0][look.layout[1][triangle[on]]]
        u, v = np.nan_to_num(np.einsum("pk,pkc->cp", weights[on], corners), posinf=0, neginf=0) % 1
        height, width, _ = pixels.shape
        colours[on] = pixels[(v * height).astype(int) % height, (u * width).astype(int) % width]
    return np.rint(colours).astype(np.uint8), notes


def _pixels(picture: bytes) -> np.ndarray | None:
    from PIL import Image

    try:
        return np.asarray(Image.open(io.BytesIO(picture), formats=["PNG", "JPEG"]).convert("RGB"))
    except (OSError, SyntaxError, ValueError):  # Pillow raises the second for a broken PNG
        return None
