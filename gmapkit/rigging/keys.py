"""Shape keys on the sample face: ARKit's 52, or those of a donor's mesh."""

import re
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from gmapkit.errors import InputError
from gmapkit.mesh.alignment import rigid_fit
from gmapkit.mesh.face.bones import Pose
from gmapkit.mesh.face.lids import SHUT_BLINK
from gmapkit.mesh.face.model import load_face_model
from gmapkit.mesh.face.parts import Kind, PartNames
from gmapkit.mesh.mesh import Mesh
from gmapkit.mesh.registration import Registration

# Degrees about the face's x and y, for the left eye. A positive turn about x looks down.
GAZES = {"Up": (-22, 0), "Down": (25, 0), "In": (0, -28), "Out": (0, 28)}
STILL_MM = 0.1
# Each key is the sample face's action of that name, but for these.
BLENDS = {
    name: blend
    for side in ("Left", "Right")
    for name, blend in {
        f"eyeBlink{side}": {f"eyeBlink{side}": SHUT_BLINK},
        # The muscle that lifts the nostril ends in the upper lip, which the action leaves still.
        f"noseSneer{side}": {f"noseSneer{side}": 1, f"mouthUpperUp{side}": 0.4},
    }.items()
}


class Keys(NamedTuple):
    names: list[str]
    offsets: np.ndarray
    """(K, V, 3) on the sample face, in the face frame."""
    pose: Pose


def shape_key(name: str) -> str:
    """What spellings of one shape share: "EyeBlinkLeft", "eyeBlink_L", "shapes.eye_blink_left"."""
    name = re.sub(r"[._ -]l$", "left", re.sub(r"[._ -]r$", "right", name.strip().casefold()))
    return re.sub(r"[\W_]", "", re.sub(r"^.*\.(?=[a-z]{6})", "", name))


def arkit_keys() -> Keys:
    """Left and right are the face's own, as Apple has them."""
    model = load_face_model()
    names = list(model.action_names)
    gaze = np.zeros((len(names), 2, 3))
    for direction, (down, outwards) in GAZES.items():
        gaze[names.index(f"eyeLook{direction}Left"), 0, :2] = down, outwards
        gaze[names.index(f"eyeLook{direction}Right"), 1, :2] = down, -outwards
    jaw = np.array([name.startswith("jaw") for name in names], float)
    blends = [model.action_weights(BLENDS.get(name, {name: 1})) for name in names]
    offsets = np.stack(
        [model.subdivision @ each for each in np.tensordot(blends, model.actions, 1)]
    )
    return Keys(names, offsets, Pose(jaw, np.radians(gaze)))


def donor_keys(donor: Mesh, shapes: dict[str, np.ndarray], fit: Registration) -> Keys:
    """Those of the donor's `shapes`, which are (V, 3) offsets, that move its face."""
    head = fit.head(PartNames(donor.named_parts()), contact=False).extension
    on_jaw = (head.kinds == Kind.TEETH) & (head.jaw_share > 0.99)
    in_face = head.known | np.isin(head.kinds, (Kind.TEETH, Kind.EYEBALL))
    moves = {name: fit.pose.inverse().apply_to_vectors(each) for name, each in shapes.items()}
    moves = {n: m for n, m in moves.items() if np.abs(m[head.first[in_face]]).max() > STILL_MM}
    if not moves:
        raise InputError("None of its shape keys moves its face.")
    jaw, gaze = np.ones(len(moves)), np.zeros((len(moves), 2, 3))
    for index, offsets in enumerate(each[head.first] for each in moves.values()):
        if on_jaw.any():
            jaw[index] = np.median(np.linalg.norm(offsets[on_jaw], axis=1)) > 10 * STILL_MM
        for side, eye in head.eyeballs.items():
            if offsets[eye.ids].any():
                turn = rigid_fit(head.points[eye.ids], (head.points + offsets)[eye.ids]).rotation
                gaze[index, side] = Rotation.from_matrix(turn).as_rotvec()
    return Keys(list(moves), fit.from_covered(list(moves.values())), Pose(jaw, gaze))
