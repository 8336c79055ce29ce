"""A user's head, ready to take edits of its face: its parts follow, and its lids and lips meet."""

from functools import partial

import numpy as np

from gmapkit.mesh import topology
from gmapkit.mesh.clearance import Clearance
from gmapkit.mesh.face import contact
from gmapkit.mesh.face.bones import Pose
from gmapkit.mesh.face.extension import Extension
from gmapkit.mesh.face.landmarks import Outline
from gmapkit.mesh.face.margins import Margins, NoMargins
from gmapkit.mesh.face.parts import Kind
from gmapkit.mesh.surface import Surface

EYES = ("left eye", "right eye")
ARCH_RADIUS_MM = 28.0


class Head:
    """An opening that the mesh does not have, as on half a scan, is left alone."""

    def __init__(self, extension: Extension, with_contact: bool = True) -> None:
        outlines = extension.outlines if with_contact else {}
        self.extension = extension
        self.lids: dict[int, contact.Lids] = {}
        self.lips: contact.Lips | None = None
        self._bodies: list[Clearance] = []
        for side, name in enumerate(EYES):
            if name not in outlines:
                continue
            eye = extension.eyeballs.get(side)
            ball = self._surface(eye.ids) if eye else None
            if margins := self._margins(outlines[name], contact.lid_reach(outlines[name]), ball):
                self.lids[side] = contact.Lids(margins, eye is not None)
                if eye is not None:
                    self._bodies += self._clearance(eye.ids, margins, eye.centre)
        # One eye that opens alone would be worse than two that stay shut.
        self.has_fused_lids = any(lids.is_fused for lids in self.lids.values())
        if outlines and (margins := self._margins(outlines["mouth"], contact.LIP_REACH_MM)):
            self.lips = contact.Lips(margins)
            teeth = extension.kinds == Kind.TEETH
            for share in (0, 1):
                ids = np.flatnonzero(teeth & (np.abs(extension.jaw_share - share) < 0.01))
                if len(ids):
                    front = extension.points[ids, 2].max()
                    centre = np.array([0, extension.mouth_height, front - ARCH_RADIUS_MM])
                    self._bodies += self._clearance(ids, margins, centre)

    @property
    def notes(self) -> list[str]:
        notes = []
        if self.has_fused_lids:
            notes.append(
                "its eyelids are fused shut, or have no eye behind them, so they stay shut."
            )
        if self.lips and self.lips.is_fused:
            notes.append("its lips are fused, so they stretch where the mouth would open.")
        return notes

    def move(
        self,
        offsets: np.ndarray,
        pose: Pose | None = None,
        *,
        start: np.ndarray | None = None,
        shut_lips: bool = False,
    ) -> np.ndarray:
        """Complete and correct (K, V, 3) offsets; see `Extension.apply`.

        They will be added to the (V, 3) offsets `start`, if the mesh is a later frame of this head.
        """
        start = None if start is None else start[self.extension.first]
        return self.extension.apply(offsets, pose, partial(self._correct, start, shut_lips))

    def _correct(self, start: np.ndarray | None, shut_lips: bool, moved: np.ndarray) -> None:
        points = self.extension.points if start is None else self.extension.points + start
        for offsets in moved.swapaxes(0, 1):
            meetings: list[tuple[contact.Opening, float]] = []
            for lids in self.lids.values():
                ids = lids.margins.ids
                if not (own := offsets[ids]).any():
                    continue
                if self.has_fused_lids and lids.is_shut:
                    lids.hold_shut(own)
                else:
                    lids.stretch(own)
                    meetings.append((lids, float(lids.close(points[ids], own) == 1)))
                offsets[ids] = own
            if self.lips and (own := offsets[ids := self.lips.margins.ids]).any():
                shut = 1.0 if shut_lips else self.lips.shutting(points[ids], own)
                self.lips.stretch(own)
                self.lips.cling(points[ids], own)
                offsets[ids] = own
                meetings.append((self.lips, shut))

            for body in self._bodies:
                body.push(offsets, start)
            for opening, shut in meetings:
                own = offsets[ids := opening.margins.ids]
                opening.meet(points[ids], own, shut, again=opening is not self.lips)
                offsets[ids] = own

    def _margins(
        self, outline: Outline, reach: tuple[float, float], eyeball: Surface | None = None
    ) -> Margins | None:
        own = self.extension
        try:
            return Margins(own.points, own.skin_faces, own.known, outline, reach, eyeball)
        except NoMargins:
            return None

    def _surface(self, ids: np.ndarray) -> Surface | None:
        points, faces = self.extension.points, self.extension.faces
        faces = faces[np.isin(faces, ids).all(axis=1)]
        return Surface(points, faces) if topology.triangle_areas(points, faces).any() else None

    def _clearance(self, ids: np.ndarray, margins: Margins, centre: np.ndarray) -> list[Clearance]:
        points, body = self.extension.points, self._surface(ids)
        cover = margins.ids[margins.faces]
        outer = self.extension.known[cover].any(axis=1)
        cover = cover[outer & (points[cover, 2] > centre[2]).all(axis=1)]
        if len(cover) and body:
            return [Clearance(points, body.faces, cover, centre)]
        return []
