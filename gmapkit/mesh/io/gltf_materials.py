"""From glTF's materials to an `Appearance`, and back."""

from contextlib import suppress
from functools import cache

import numpy as np

from gmapkit.errors import InputError
from gmapkit.mesh.io.appearance import Appearance, Material, as_png_or_jpeg, picture_suffix
from gmapkit.mesh.io.gltf import MALFORMED, Gltf, Json
from gmapkit.mesh.io.gltf_scene import colour_texture, scene_parts, transformed
from gmapkit.mesh.matching import weld
from gmapkit.mesh.mesh import Document, Mesh


def appearance(mesh: Mesh, file: Document, notes: list[str]) -> Appearance | None:
    gltf = Gltf.parse(file.data)

    @cache
    def picture(index: int) -> bytes | None:
        texture, data = gltf.json["textures"][index], None
        for holder in (texture, *texture.get("extensions", {}).values()):
            with suppress(*MALFORMED):
                view = gltf.json["images"][holder["source"]]["bufferView"]
                data = data or as_png_or_jpeg(gltf.view_bytes(view))
        if data is None:
            notes.append("a texture is missing, or in a format such as KTX2, so it is left out.")
        return data

    materials, slots, corners = dict[Material, int](), [], []
    for part in scene_parts(gltf):
        for primitive in part.primitives:
            triangles, material = part.triangles(gltf, [primitive]), Material()
            uv = np.zeros((len(triangles), 3, 2))
            with suppress(*MALFORMED, InputError):  # it keeps what was read so far
                entry = gltf.json["materials"][primitive["material"]]
                material = _without_picture(entry)
                use = colour_texture(entry)
                stored = gltf.read(part.attributes[f"TEXCOORD_{use.get('texCoord', 0)}"])
                uv = np.asarray_chkfinite(transformed(stored, use)[triangles])
                material = material._replace(picture=picture(use["index"]))
            slots.append(np.full(len(triangles), materials.setdefault(material, len(materials))))
            corners.append(uv.reshape(-1, 2))
    layout = mesh.layout()
    if any(material.picture for material in materials):
        first, uv_corners = weld(uv := np.concatenate(corners))
        layout = uv[first], uv_corners.reshape(-1, 3)
    elif len(materials) == 1 and not next(iter(materials)).name:
        return None  # only what every GLB file has
    return Appearance(list(materials), np.concatenate(slots), layout)


def add_materials(gltf: Gltf, materials: list[Material]) -> None:
    """Give a new file its materials."""

    @cache
    def texture(picture: bytes) -> Json:
        kind = "image/png" if picture_suffix(picture) == ".png" else "image/jpeg"
        images, textures = (gltf.json.setdefault(key, []) for key in ("images", "textures"))
        images.append({"bufferView": gltf.add_view(picture), "mimeType": kind})
        textures.append({"source": len(images) - 1})
        return {"index": len(textures) - 1}

    gltf.json["materials"] = []
    for name, colour, picture, blends in materials:
        surface: Json = {"baseColorFactor": colour, "metallicFactor": 0, "roughnessFactor": 0.6}
        surface |= {"baseColorTexture": texture(picture)} if picture else {}
        entry: Json = {"pbrMetallicRoughness": surface, "doubleSided": True}
        entry |= ({"name": name} if name else {}) | ({"alphaMode": "BLEND"} if blends else {})
        gltf.json["materials"].append(entry)


def _without_picture(entry: Json) -> Material:
    factor = entry.get("pbrMetallicRoughness", {}).get("baseColorFactor", (1, 1, 1, 1))
    colour = np.asarray_chkfinite(factor, float).clip(0, 1).reshape(4).tolist()
    blends = entry.get("alphaMode", "OPAQUE") != "OPAQUE"
    return Material(str(entry.get("name", "")), tuple(colour), None, blends)
