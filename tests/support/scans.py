"""Scans of known faces: another triangulation of a synthetic face, in another pose."""

from functools import cache

import igl
import numpy as np
from scipy.spatial.transform import Rotation

from gmapkit import Mesh
from gmapkit.data.synthetic import FaceGenerator
from gmapkit.mesh.alignment import Similarity
from gmapkit.mesh.topology import compact

generator = cache(FaceGenerator)


def true_face(expression="neutral", seed=0):
    return generator().face(generator().identity(np.random.default_rng(seed)), expression)


def remeshed(vertices, triangles=6000):
    return Mesh(*igl.qslim(vertices, generator().faces.astype(np.int32), triangles)[:2])


def cropped(mesh, kept):
    used, faces = compact(mesh.faces[kept[mesh.faces].all(axis=1)])
    return Mesh(mesh.vertices[used], faces)


def joined(*meshes):
    starts = np.cumsum([0] + [len(mesh.vertices) for mesh in meshes])
    faces = [mesh.faces + start for mesh, start in zip(meshes, starts, strict=False)]
    return Mesh(np.concatenate([mesh.vertices for mesh in meshes]), np.concatenate(faces))


def random_motion(seed, scale=1.0):
    rng = np.random.default_rng(seed)
    return Similarity(Rotation.random(None, rng).as_matrix(), rng.normal(0, 200 * scale, 3), scale)


def moved(mesh, motion):
    return mesh.with_vertices(motion.apply(mesh.vertices))


def face_mesh(expression="neutral", seed=0):
    return Mesh(true_face(expression, seed), FaceGenerator().template.faces)
