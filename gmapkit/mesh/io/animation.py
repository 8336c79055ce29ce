"""A glTF animation of the weights of morph targets."""

from collections.abc import Mapping

import numpy as np

from gmapkit.mesh.io.gltf import Gltf, Json
from gmapkit.mesh.io.morph_targets import names_of, valid_targets


def add_animation(
    gltf: Gltf, name: str, times: np.ndarray, weights: Mapping[str, np.ndarray]
) -> None:
    """Drive the targets named in `weights`, each (T,), at `times`. Others keep their own weight."""
    root = gltf.json
    if not root.get("nodes"):  # only a node can be animated
        root["nodes"] = [{"mesh": index} for index in range(len(root["meshes"]))]
        root |= {"scene": 0, "scenes": [{"nodes": list(range(len(root["meshes"])))}]}
    animation: Json = {"name": name, "channels": [], "samplers": []}
    clock = gltf.add(times[:, None], target=None)
    with valid_targets():
        for index, node in enumerate(root["nodes"]):
            names = names_of(mesh := root["meshes"][node["mesh"]]) if "mesh" in node else []
            if weights.keys().isdisjoint(names):
                continue
            resting = node.get("weights", mesh.get("weights", [0] * len(names)))
            curves = [weights.get(n, 0 * times + w) for n, w in zip(names, resting, strict=True)]
            output = gltf.add(np.stack(curves, axis=1).reshape(-1, 1), target=None)
            target = {"node": index, "path": "weights"}
            animation["channels"].append({"sampler": len(animation["samplers"]), "target": target})
            animation["samplers"].append({"input": clock, "output": output})
        root.setdefault("animations", []).append(animation)
