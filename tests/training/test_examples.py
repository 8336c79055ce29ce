from types import SimpleNamespace

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from support.acted_faces import SCHEMA, population
from support.toy_faces import grid, toy_map, write_toy_dataset

from gmapkit import Mesh
from gmapkit.data.augmentation import random_poses
from gmapkit.data.dataset import open_dataset
from gmapkit.mesh.alignment import rigid_fit
from gmapkit.training.examples import Examples, hold_out
from gmapkit.training.settings import Settings


@given(st.lists(st.tuples(st.integers(0, 20), st.integers(0, 5)), min_size=1), st.floats(0, 0.5))
def test_the_split_parts_no_subject_and_leaves_every_value_to_train_on(rows, share):
    subjects, values = np.array(rows).T
    held = hold_out(subjects, np.eye(6)[values], share, seed=0)
    assert not set(subjects[held]) & set(subjects[~held])
    assert set(values[~held]) == set(values)
    assert len(set(subjects[held])) <= np.ceil(share * len(set(subjects)))


def test_faces_are_the_datasets_in_the_templates_frame(tmp_path, device):
    dataset = open_dataset(write_toy_dataset(tmp_path / "data"))
    examples = Examples(dataset, toy_map(), Settings(unpaired=True), device)
    motion = rigid_fit(dataset.mean_mesh.vertices, examples.template.vertices)
    faces = torch.cat([faces for _, faces in examples.chunks(examples.validation, 4)])
    expected = motion.apply(dataset.vertices[examples.validation])
    np.testing.assert_allclose(faces.cpu(), expected, atol=1e-4)
    assert len(set(examples.subjects)) == 36
    assert len(set(dataset.subjects[examples.validation])) == 2


def test_augmentation_spans_the_papers_ranges():
    rotations, scales = random_poses(np.random.default_rng(0), 2000)
    angles = Rotation.from_matrix(rotations).as_euler("xyz", degrees=True)
    np.testing.assert_allclose([angles.min(0), angles.max(0)], [[-10] * 3, [10] * 3], atol=0.1)
    np.testing.assert_allclose([scales.min(), scales.max()], [0.9, 1.1], atol=1e-3)


def test_a_resumed_run_keeps_its_models_frame():
    vertices, labels, subjects = population(3, 1)
    mean = Mesh(vertices.mean(0), grid(13)[1])
    dataset = SimpleNamespace(
        vertices=vertices, labels=labels, subjects=subjects, schema=SCHEMA, mean_mesh=mean
    )
    stored = mean.with_vertices(mean.vertices[:, [1, 2, 0]] + 30)
    examples = Examples(dataset, toy_map(), Settings(), torch.device("cpu"), stored)
    np.testing.assert_allclose(examples.faces(np.arange(3)).mean(0), stored.vertices, atol=1e-3)
