"""Finds the face on a mesh or point cloud of any pose, size and extent."""

from collections.abc import Iterable
from itertools import chain, islice
from typing import NamedTuple

from gmapkit.mesh.alignment import IDENTITY, Similarity
from gmapkit.mesh.correspondence import NO_LANDMARKS, Matcher
from gmapkit.mesh.face.anatomy import UPPER_FACE, nose_tip
from gmapkit.mesh.face.prior import bundled_prior
from gmapkit.mesh.face.scan_region import ScanRegion
from gmapkit.mesh.face.search import Hints, likely_poses
from gmapkit.mesh.face.shape_fit import BEND_MM, Target, feature_match, fit_roughly
from gmapkit.mesh.scan import Scan

# Real faces have a likeness of 0.7 or more, and other shapes up to about 0.5.
MIN_LIKENESS, CONVINCING_LIKENESS = 0.56, 0.62
MIN_OVERLAP = 0.5  # for a stylized face
# A stylized face may fit about as well upside down, and most files have +y or +z up.
UPRIGHT_BONUS = 0.03
PIECES_TRIED, POSES_PER_PIECE = 3, 7


class FoundFace(NamedTuple):
    pose: Similarity
    """From the face frame, in the millimetres of a face of usual size, to the mesh."""
    likeness: float
    """How well the face model matches the nose, eyes and cheeks, from 0 to 1."""
    overlap: float
    """The share of the whole face model that lies on the mesh."""
    has_eye_holes: bool = False

    @property
    def is_human(self) -> bool:
        return self.likeness >= MIN_LIKENESS

    @property
    def is_sure(self) -> bool:
        return self.is_human or self.has_eye_holes

    @property
    def rank(self) -> float:
        """Orders candidates: human ones by likeness, and below them stylized ones by overlap."""
        upright = self.pose.rotation[1:, 1].max() > 0.85
        return 2 + self.likeness if self.is_human else self.overlap + UPRIGHT_BONUS * upright


def find_face(scan: Scan, hints: Hints, starts: Iterable[Similarity] = ()) -> FoundFace:
    """The first convincing face, from the poses `starts` and then a search; or else the best.

    Where nothing could be tried, its `overlap` is negative.
    """
    best = FoundFace(IDENTITY, 0.0, -1.0)
    for start in chain(starts, likely_poses(scan, hints)):
        best = max(best, face_near(scan, start), key=lambda found: found.rank)
        if best.likeness > CONVINCING_LIKENESS:
            break
    if not best.is_human:  # glasses or a fringe may hide the face, which is a piece of its own
        for piece in scan.largest_pieces(PIECES_TRIED):
            for start in islice(likely_poses(piece, hints), POSES_PER_PIECE):
                if (found := face_near(scan, start)).likeness > CONVINCING_LIKENESS:
                    return found
    return best


def face_near(scan: Scan, start: Similarity) -> FoundFace:
    """Fit the bundled face model from the pose `start`, and measure how well it matches.

    A rigid face could not judge: it suits an ear or a shoulder about as well as an unusual face.
    """
    model = bundled_prior()
    matcher = Matcher(ScanRegion(model, scan, start).skin(2.5, model.mean)[0], BEND_MM)
    fit = fit_roughly(model, Target(matcher, None, NO_LANDMARKS), {})
    shape, upper = model.shape(fit.weights), UPPER_FACE.holds(model.mean)
    likeness = feature_match(model, fit.pose.apply(shape), matcher, upper, 3)[0]
    to_nose = Similarity(IDENTITY.rotation, nose_tip(shape))
    return FoundFace(to_nose.then(fit.pose).then(start), likeness, fit.score)
