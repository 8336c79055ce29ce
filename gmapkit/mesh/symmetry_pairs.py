"""Which vertex mirrors which: by connectivity where that mirrors, and by position elsewhere.

Position alone fails on real faces, whose asymmetry exceeds their edge length around the eyes,
nose and lips. So it only supplies first pairs, which then spread along the edges.
"""

from collections.abc import Iterator
from itertools import combinations_with_replacement

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from gmapkit.mesh import topology
from gmapkit.mesh.symmetry import MirrorPlane


def mirror_pairs(vertices: np.ndarray, faces: np.ndarray, plane: MirrorPlane) -> np.ndarray:
    """(V,): each vertex's partner; itself on the central axis, and -1 where it has none.

    The two sides may split their quads differently. Every vertex must be in a triangle.
    """
    mesh = _Pairing(vertices, faces, plane)
    by_position, misfit = mesh.by_position()
    best = mesh.confirmed(np.where(misfit < 1e-3, by_position, -1))
    if (best < 0).any():
        for attempt, seed in enumerate(mesh.seeds(best, by_position, misfit)):
            grown = mesh.grow(seed)
            best = max(best, grown, key=lambda partner: mesh.agreement(partner).sum())
            # The later seeds can be one row off, which costs only a few pairs at the boundary.
            if mesh.agreement(best).mean() > (0.95 if attempt < 2 else 0.995):
                break
    # Regular meshes match here and there by chance, which is not a mirrored topology.
    if mesh.agreement(best).mean() < 0.8:
        return np.where(misfit < 0.1, by_position, -1)
    return best


class _Pairing:
    def __init__(self, vertices: np.ndarray, faces: np.ndarray, plane: MirrorPlane) -> None:
        self.vertices, self.mirrored, self.count = vertices, plane.reflect(vertices), len(vertices)
        self.graph = topology.adjacency(faces, self.count)
        self.valence = np.diff(self.graph.indptr)
        self.start, self.end = topology.half_edges(faces).T
        length = np.linalg.norm(vertices[self.start] - vertices[self.end], axis=1)
        self.spacing = np.bincount(self.start, length) / np.bincount(self.start)
        self.spacing += 1e-9 * self.spacing.mean()
        twin, self.apex = topology.twins(faces), faces[:, [2, 0, 1]].ravel()
        self.far_apex = np.where(twin >= 0, self.apex[twin], -1)
        self.loops = topology.boundary_loops(faces)
        self.on_boundary = np.isin(np.arange(self.count), self.start[twin < 0])

    def seeds(
        self, exact: np.ndarray, by_position: np.ndarray, misfit: np.ndarray
    ) -> Iterator[np.ndarray]:
        """Several sets of first pairs, the most trustworthy first."""
        yield exact
        yield self.confirmed(self.by_neighbourhood())
        # Where edges are long, the nearest vertex is the right one despite the asymmetry.
        coarse = self.spacing >= np.quantile(self.spacing, 0.9)
        yield self.confirmed(np.where(coarse & (misfit < 0.3), by_position, -1))
        # A boundary mirrors one of its own length, or itself, in reverse order from some start.
        longest, starts = sorted(self.loops, key=len)[-4:], []
        for loop, other in combinations_with_replacement(longest, 2):
            if len(loop) == len(other):
                spectra = [
                    np.fft.fft(p, axis=0) for p in (self.mirrored[loop], self.vertices[other])
                ]
                overlap = np.fft.ifft(spectra[0] * spectra[1], axis=0).real.sum(axis=1)
                for shift in np.argsort(-overlap)[:2]:
                    twin = np.roll(other[::-1], shift + 1)
                    starts.append(
                        (np.abs(self.mirrored[loop] - self.vertices[twin]).mean(), loop, twin)
                    )
        for _, loop, twin in sorted(starts, key=lambda start: start[0])[:3]:
            partner = np.full(self.count, -1)
            partner[loop], partner[twin] = twin, loop
            if (partner[partner[loop]] == loop).all():
                yield partner

    def by_position(self) -> tuple[np.ndarray, np.ndarray]:
        """Mutually nearest mirror images, and their distance as a share of the runner-up's."""
        distance, nearest = KDTree(self.vertices).query(self.mirrored, k=2)
        nearest = nearest[:, 0]
        misfit = (distance[:, 0] + 1e-7 * self.spacing) / (distance[:, 1] + 1e-7 * self.spacing)
        mutual = nearest[nearest] == np.arange(self.count)
        return np.where(mutual, nearest, -1), np.maximum(misfit, misfit[nearest])

    def by_neighbourhood(self) -> np.ndarray:
        """Pairs that alone share a pattern of valences around them (colour refinement)."""
        partner = np.full(self.count, -1)
        colour = (2 * self.valence + self.on_boundary).astype(np.uint64)
        reach = 0.15 * np.linalg.norm(self.vertices.std(axis=0))
        for _ in range(24):
            colour = (colour ^ (colour >> np.uint64(29))) * np.uint64(0x9E3779B97F4A7C15)
            colour ^= colour >> np.uint64(32)
            around = np.add.reduceat(colour[self.graph.indices], self.graph.indptr[:-1])
            colour = colour * np.uint64(31) + around
            order = np.argsort(colour)
            run_starts = np.flatnonzero(np.r_[True, np.diff(colour[order]) != 0, True])
            twos = run_starts[:-1][np.diff(run_starts) == 2]
            a, b = order[twos], order[twos + 1]
            near = np.linalg.norm(self.mirrored[a] - self.vertices[b], axis=1) < reach
            new = near & (partner[a] < 0) & (partner[b] < 0)
            partner[a[new]], partner[b[new]] = b[new], a[new]
        return partner

    def agreement(self, partner: np.ndarray) -> np.ndarray:
        """(V,): the share of a vertex's edges that mirror to an edge or a turned diagonal."""
        padded = np.append(partner, -1)

        def joined(a: np.ndarray, b: np.ndarray) -> np.ndarray:
            a, b = padded[a], padded[b]
            return (a >= 0) & (b >= 0) & (self.graph[a, b] > 0)

        kept = joined(self.start, self.end)
        turned = joined(self.apex, self.far_apex) & joined(self.start, self.apex)
        turned &= joined(self.end, self.apex) & joined(self.start, self.far_apex)
        turned &= joined(self.end, self.far_apex)
        return np.bincount(self.start, kept | turned) / np.bincount(self.start)

    def confirmed(self, partner: np.ndarray, min_agreement: float = 0.45) -> np.ndarray:
        """The pairs that their neighbours agree with."""
        for _ in range(2):
            good = self.agreement(partner) >= min_agreement
            good &= self.on_boundary == self.on_boundary[partner]
            partner = np.where(good & good[partner], partner, -1)
        return partner

    def grow(self, partner: np.ndarray) -> np.ndarray:
        """Spread pairs outwards, the surest first; then drop the weak ones and try again."""
        for strictness in (0.95, 0.7, 0.45):
            partner = partner.copy()
            while True:
                a, b, ambiguity = self._candidates(partner)
                limit = next((limit for limit in (0.25, 0.5, 0.8) if (ambiguity < limit).any()), 0)
                if not limit:
                    break
                sure = ambiguity < limit
                partner[a[sure]], partner[b[sure]] = b[sure], a[sure]
            if (partner >= 0).mean() < 0.3:
                break
            partner = self.confirmed(partner, strictness)
        return partner

    def _candidates(self, partner: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Unpaired vertices that choose each other, and their cost over the runner-up's."""
        paired = partner >= 0
        neighbours = self.graph @ paired
        front = np.flatnonzero(~paired & (neighbours > 0))
        if not len(front):
            return front, front, np.zeros(0)
        rows = self.graph[front]
        ring = np.repeat(np.arange(len(front)), np.diff(rows.indptr))[paired[rows.indices]]
        known = rows.indices[paired[rows.indices]]
        shape = len(front), self.count
        own = sparse.csr_array((np.ones(len(ring)), (ring, known)), shape=shape)
        across = sparse.csr_array((np.ones(len(ring)), (ring, partner[known])), shape=shape)
        # Each vertex expects its partner as far off its mirror image as its neighbours' are.
        drift = (across @ self.vertices - own @ self.mirrored) / neighbours[front, None]
        shared = (across @ own.T).tocoo()
        i, j, support = shared.row, shared.col, shared.data
        if not len(i):
            return i, j, support
        a, b = front[i], front[j]
        miss = np.linalg.norm(self.mirrored[a] + drift[i] - self.vertices[b], axis=1)
        miss = miss / self.spacing[a]
        unshared = neighbours[a] + neighbours[b] - 2 * support
        cost = (miss + 0.02) * (1 + 0.25 * unshared)
        cost[self.on_boundary[a] != self.on_boundary[b]] *= 4
        order = np.lexsort((cost, i))
        i, j, cost, support = i[order], j[order], cost[order], support[order]
        first = np.flatnonzero(np.r_[True, np.diff(i) > 0])
        runner_up = np.where(np.r_[np.diff(i) == 0, False], np.roll(cost, -1), np.inf)[first]
        choice, ambiguity = np.full(len(front), -1), np.ones(len(front))
        choice[i[first]] = j[first]
        ambiguity[i[first]] = cost[first] / np.minimum(runner_up, 1.5)
        ambiguity[i[first][neighbours[front[i[first]]] < 2]] = 1
        mutual = np.flatnonzero((choice >= 0) & (choice[choice] == np.arange(len(front))))
        return (
            front[mutual],
            front[choice[mutual]],
            np.maximum(ambiguity, ambiguity[choice])[mutual],
        )
