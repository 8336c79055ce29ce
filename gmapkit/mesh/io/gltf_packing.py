"""Between one plain GLB file and glTF's other forms: text, separate files and compression."""

import base64
import json
import mimetypes
from functools import cache
from pathlib import Path
from urllib.parse import unquote

import numpy as np

from gmapkit.errors import InputError
from gmapkit.mesh.io import companions
from gmapkit.mesh.io.gltf import COMPONENTS, INDEX_BUFFER, VERTEX_BUFFER, Gltf, Json, valid_gltf
from gmapkit.mesh.io.limits import MAX_ELEMENTS, MAX_FILE_BYTES, check_claim

DRACO = "KHR_draco_mesh_compression"
MESHOPT = ("EXT_meshopt_compression", "KHR_meshopt_compression")
BUFFER_SUFFIXES = (".bin", ".glbin", ".glbuf")


@valid_gltf()
def as_plain_glb(data: bytes, folder: Path) -> bytes:
    """A .glb or .gltf file that lies in `folder`, with all that it needs inside, uncompressed."""
    if data.startswith(b"glTF") or b"{" not in data[:100]:
        text = data[20 : 20 + int.from_bytes(data[12:16], "little")]
        if b'"uri"' not in text and b"_compression" not in text:
            return data
        source = Gltf.parse(data)
    else:
        source = Gltf(json.loads(data))
        if not str(source.json["asset"]["version"]).startswith("2"):
            raise InputError("It is not glTF 2.0. Export it again.")
    gltf = Gltf(source.json, other_chunks=source.other_chunks)
    _gather_views(source, gltf, folder)
    for mesh in gltf.json.get("meshes", ()):
        for primitive in mesh["primitives"]:
            if packed := _pop_extension(primitive, DRACO):
                _decode_draco(gltf, primitive, packed)
    for image in gltf.json.get("images", ()):
        _embed(gltf, image, folder)
    for key in gltf.json.keys() & {"extensionsUsed", "extensionsRequired"}:
        gltf.json[key] = [name for name in gltf.json[key] if name not in (DRACO, *MESHOPT)]
        if not gltf.json[key]:
            del gltf.json[key]
    return gltf.to_bytes()


def as_text(data: bytes) -> bytes:
    """A .gltf file with its buffer inside, so that it opens wherever it is moved."""
    gltf = Gltf.parse(data)
    contents = base64.b64encode(gltf.buffer).decode()
    gltf.json["buffers"][0]["uri"] = f"data:application/octet-stream;base64,{contents}"
    return json.dumps(gltf.json, separators=(",", ":")).encode()


def _gather_views(source: Gltf, gltf: Gltf, folder: Path) -> None:
    buffers, views = gltf.json.pop("buffers", []), gltf.json.pop("bufferViews", [])
    check_claim(sum(abs(view["byteLength"]) for view in views), MAX_FILE_BYTES, "bytes")

    @cache
    def contents(uri: str | None) -> bytes | bytearray:
        if uri is None:
            return source.buffer
        if (data := _fetch(uri, folder, BUFFER_SUFFIXES)) is None:
            raise InputError(f"It needs the .bin file {unquote(uri)[:80]} in its own folder.")
        return data

    for view in views:
        packed = _pop_extension(view, MESHOPT[0]) or _pop_extension(view, MESHOPT[1])
        place = packed or view
        buffer, start = contents(buffers[place["buffer"]].get("uri")), place.get("byteOffset", 0)
        check_claim(place["byteLength"], len(buffer) - abs(start), "bytes")
        data = bytes(buffer[start : start + place["byteLength"]])
        if packed:
            import meshopt

            count, size = packed["count"], packed["byteStride"]
            check_claim(count * size, view["byteLength"], "bytes")
            mode, undone = packed["mode"], packed.get("filter")
            data = meshopt.decode_gltf_buffer(data, count, size, mode, undone).tobytes()
        index = gltf.add_view(data)
        gltf.json["bufferViews"][index] = view | gltf.json["bufferViews"][index]


def _decode_draco(gltf: Gltf, primitive: Json, packed: Json) -> None:
    import DracoPy

    accessors, attributes = gltf.json["accessors"], primitive["attributes"]
    wanted = {attributes[name]: unique for name, unique in packed["attributes"].items()}
    if all("bufferView" in accessors[index] for index in wanted):
        return  # shared with an earlier primitive, or stored plainly too
    for index in wanted:
        check_claim(accessors[index]["count"], MAX_ELEMENTS, "vertices")
    try:
        decoded = DracoPy.decode(gltf.view_bytes(packed["bufferView"]))
    except (DracoPy.FileTypeException, MemoryError) as error:
        raise ValueError("its Draco data is damaged") from error
    for index, unique in wanted.items():
        values = decoded.get_attribute_by_unique_id(unique)["data"]
        _store(gltf, accessors[index], values, VERTEX_BUFFER)
    if "indices" in primitive:
        accessors[primitive["indices"]]["componentType"] = 5125
        _store(gltf, accessors[primitive["indices"]], decoded.faces.reshape(-1, 1), INDEX_BUFFER)
        primitive.pop("mode", None)  # strips come out as triangles
    check_claim(len(gltf.buffer), MAX_FILE_BYTES, "bytes")


def _store(gltf: Gltf, accessor: Json, values: np.ndarray, target: int) -> None:
    values = np.ascontiguousarray(values, COMPONENTS[accessor["componentType"]])
    rows = values.view(np.uint8)
    rows = np.pad(rows, ((0, 0), (0, -rows.shape[1] % 4)))
    accessor |= {"bufferView": gltf.add_view(rows.tobytes(), target), "count": len(rows)}
    accessor.pop("byteOffset", None)
    if target == VERTEX_BUFFER:
        gltf.json["bufferViews"][-1]["byteStride"] = rows.shape[1]
    if "min" in accessor:  # those were taken before the values were rounded
        accessor |= {"min": values.min(axis=0).tolist(), "max": values.max(axis=0).tolist()}


def _embed(gltf: Gltf, image: Json, folder: Path) -> None:
    uri = image.get("uri")
    if uri and (data := _fetch(uri, folder, companions.PICTURE_SUFFIXES)):
        check_claim(len(gltf.buffer) + len(data), MAX_FILE_BYTES, "bytes")
        image.setdefault("mimeType", mimetypes.guess_type(uri)[0] or f"image/{uri[-4:].lower()}")
        image["bufferView"] = gltf.add_view(data)
        del image["uri"]


def _fetch(uri: str, folder: Path, suffixes: tuple[str, ...]) -> bytes | None:
    if uri.startswith("data:"):
        return base64.b64decode(uri.partition(",")[2])
    file = companions.find(folder, unquote(uri), suffixes)
    return None if file is None else file.read_bytes()


def _pop_extension(holder: Json, name: str) -> Json | None:
    found = holder.get("extensions", {}).pop(name, None)
    if holder.get("extensions") == {}:
        del holder["extensions"]
    return found
