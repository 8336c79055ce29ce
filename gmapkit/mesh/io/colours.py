"""The colour of a mesh file's surface, from its vertex colours and its colour textures."""

import io
from typing import NamedTuple

import numpy as np

from gmapkit.atomic import PathLike
from gmapkit.errors import InputError
from gmapkit.mesh.io import glb
from gmapkit.mesh.io.gltf import Gltf
from gmapkit.mesh.io.materials import with_materials
from gmapkit.mesh.mesh import Mesh
from gmapkit.mesh.neighbours import PointTree
from gmapkit.mesh.surface import Surface, nearest_weights

UNPAINTED = 200


class Texture(NamedTuple):
    triangles: np.ndarray
    uv: np.ndarray  # (triangles, 3, 2)
    pixels: np.ndarray  # (H, W, 3)


def colours_at(
    mesh: Mesh, path: PathLike, points: np.ndarray
) -> tuple[np.ndarray | None, list[str]]:
    """(P, 3) uint8 at the nearest places on the mesh that was read from `path`, if it has any.

    The notes name the textures that could not be read.
    """
    mesh, notes = with_materials(mesh, path)
    textures = _textures(mesh, notes)
    if mesh.colors is None and not textures:
        return None, notes
    own = np.full((len(mesh.vertices), 3), UNPAINTED) if mesh.colors is None else mesh.colors[:, :3]
    finite = np.isfinite(mesh.vertices).all(axis=1)
    usable = np.flatnonzero(finite[mesh.faces].all(axis=1))
    if not len(usable):
        return own[finite][PointTree(mesh.vertices[finite]).nearest(points)[1]], notes
    nearest, weights = nearest_weights(Surface(mesh.vertices, mesh.faces[usable]), points)
    triangle = usable[nearest]
    colours = np.einsum("pk,pkc->pc", weights, own[mesh.faces[triangle]])
    for texture in textures:
        on = np.isin(triangle, texture.triangles)
        corners = texture.uv[triangle[on] - texture.triangles[0]]
        u, v = np.nan_to_num(np.einsum("pk,pkc->cp", weights[on], corners), posinf=0, neginf=0) % 1
        height, width, _ = texture.pixels.shape
        colours[on] = texture.pixels[
            (v * height).astype(int) % height, (u * width).astype(int) % width
        ]
    return np.rint(colours).astype(np.uint8), notes


def _textures(mesh: Mesh, notes: list[str]) -> list[Texture]:
    from PIL import Image

    file = mesh.document
    if file is None or file.suffix != ".glb":
        return []
    scene = glb.Scene(file.rewrite(file, file.vertices))
    gltf, textures, end = scene.gltf, [], 0
    for part in scene.parts:
        for primitive in part.primitives:
            corners = part.triangles(gltf, [primitive])
            end += len(corners)
            try:
                material = gltf.json["materials"][primitive["material"]]
                use = material["pbrMetallicRoughness"]["baseColorTexture"]
            except glb.MALFORMED:  # it has none
                continue
            try:
                uv = gltf.read(part.attributes[f"TEXCOORD_{use.get('texCoord', 0)}"])[corners]
                uv = _transformed(uv, use.get("extensions", {}).get("KHR_texture_transform", {}))
                data = io.BytesIO(_picture(gltf, use["index"]))
                pixels = np.asarray(Image.open(data, formats=["PNG", "JPEG"]).convert("RGB"))
            except (*glb.MALFORMED, InputError, OSError, Image.DecompressionBombError):
                notes.append("a texture is no PNG or JPEG within the file, so it is left out.")
                continue
            if len(corners):
                textures.append(Texture(np.arange(end - len(corners), end), uv, pixels))
    return textures


def _transformed(uv: np.ndarray, transform: dict) -> np.ndarray:
    cos, sin = np.cos(angle := transform.get("rotation", 0)), np.sin(angle)
    turned = uv * transform.get("scale", 1) @ np.array([[cos, -sin], [sin, cos]])
    return turned + transform.get("offset", 0)


def _picture(gltf: Gltf, texture: int) -> bytes:
    image = gltf.json["images"][gltf.json["textures"][texture]["source"]]
    view = gltf.json["bufferViews"][image["bufferView"]]
    start = view.get("byteOffset", 0)
    return bytes(gltf.buffer[start : start + view["byteLength"]])
