"""Synthetic adult faces with known gender, nominal age and expression, from the bundled model."""

import csv
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from gmapkit.atomic import PathLike, atomic_path
from gmapkit.errors import InputError
from gmapkit.mesh.alignment import rigid_fit
from gmapkit.mesh.deformation_transfer import DeformationTransfer
from gmapkit.mesh.face.model import ANCESTRIES, GENDERS, load_face_model
from gmapkit.mesh.io import write_mesh
from gmapkit.mesh.mesh import Mesh
from gmapkit.progress import Progress, silent

YOUNGEST, OLDEST = 18, 70
TEST_AGES = (20, 45, 70)
GENDER_SLIDER = {"female": 0.15, "male": 0.85}  # the slider's ends look like caricatures
# FaceScape's twenty expressions, in its order, as weights on facial actions.
EXPRESSIONS: dict[str, dict[str, float]] = {
    "neutral": {},
    "smile": {"mouthSmile": 0.9, "cheekSquint": 0.5, "mouthUpperUp": 0.2, "eyeSquint": 0.2},
    "mouth_stretch": {"jawOpen": 0.8, "mouthLowerDown": 0.2, "mouthUpperUp": 0.2},
    "anger": {"browDown": 0.9, "noseSneer": 0.8, "mouthUpperUp": 0.5, "eyeSquint": 0.5},
    "jaw_left": {"jawLeft": 0.9, "jawOpen": 0.05},
    "jaw_right": {"jawRight": 0.9, "jawOpen": 0.05},
    "jaw_forward": {"jawForward": 1.0, "jawOpen": 0.05},
    "mouth_left": {"mouthLeft": 0.9},
    "mouth_right": {"mouthRight": 0.9},
    "dimpler": {"mouthDimple": 0.9, "mouthPress": 0.3},
    "chin_raiser": {"mouthShrugLower": 0.9, "mouthShrugUpper": 0.5},
    "lip_puckerer": {"mouthPucker": 0.9},
    "lip_funneler": {"mouthFunnel": 0.9, "jawOpen": 0.15},
    "sadness": {"mouthFrown": 1.0, "browInnerUp": 0.7, "mouthShrugLower": 0.2},
    "lip_roll": {"mouthRollLower": 0.9, "mouthRollUpper": 0.9},
    "grin": {"mouthSmile": 0.4, "mouthStretch": 0.5, "mouthUpperUp": 0.6, "mouthLowerDown": 0.7},
    "cheek_blowing": {"cheekPuff": 1.0},
    "eye_closed": {"eyeBlink": 1.0},
    "brow_raiser": {"browInnerUp": 0.9, "browOuterUp": 0.9, "eyeWide": 0.4},
    "brow_lower": {"browDown": 1.0, "eyeSquint": 0.2},
}
TRAIT_SPREAD, ASYMMETRY_SPREAD, BUILD_SPREAD, SIZE_SPREAD = 0.17, 0.1, 0.35, 0.02


@dataclass(frozen=True)
class Identity:
    """One person. `dataclasses.replace(identity, age=60)` is the same person at sixty."""

    gender: str
    age: float
    ancestry: np.ndarray  # weights that sum to 1
    build: np.ndarray  # muscle and weight, each in -1..1
    traits: np.ndarray
    asymmetries: np.ndarray
    size: float


class FaceGenerator:
    """Makes faces in the face frame, in mm, all with the triangles `faces`."""

    def __init__(self) -> None:
        self._model = model = load_face_model()
        self._mean = model.mean
        self.faces = model.faces
        self.template = Mesh(model.subdivision @ self._mean, self.faces)
        # Both diagonals of every quad, so that neither side of the face is favoured.
        triangles = model.quads[:, [0, 1, 2, 0, 2, 3, 0, 1, 3, 1, 2, 3]].reshape(-1, 3)
        self._transfer = DeformationTransfer(self._mean, triangles)

    def identity(self, rng: np.random.Generator) -> Identity:
        """Draw a random adult."""
        return Identity(
            gender=GENDERS[rng.integers(len(GENDERS))],
            age=int(rng.integers(YOUNGEST, OLDEST + 1)),
            ancestry=rng.dirichlet(np.full(len(ANCESTRIES), 0.5)),
            build=rng.normal(0, BUILD_SPREAD, 2).clip(-1, 1),
            traits=rng.normal(0, TRAIT_SPREAD, len(self._model.traits)).clip(-1, 1),
            asymmetries=rng.normal(0, ASYMMETRY_SPREAD, len(self._model.asymmetries)).clip(-1, 1),
            size=float(rng.normal(1, SIZE_SPREAD)),
        )

    def face(self, identity: Identity, expression: str = "neutral") -> np.ndarray:
        """(V, 3) vertices of that person with that expression."""
        if expression not in EXPRESSIONS:
            raise InputError(f"No expression {expression!r}. Use one of: {', '.join(EXPRESSIONS)}.")
        control = self._neutral(identity)
        if EXPRESSIONS[expression]:
            weights = self._model.action_weights(EXPRESSIONS[expression])
            on_mean = self._mean + np.tensordot(weights, self._model.actions, 1)
            control = self._transfer.apply(on_mean, control)
        return self._model.subdivision @ control

    def _neutral(self, identity: Identity) -> np.ndarray:
        if identity.gender not in GENDERS or not YOUNGEST <= identity.age <= OLDEST:
            raise InputError(
                f"No face of gender {identity.gender!r} and age {identity.age}: the genders are "
                f"{' and '.join(GENDERS)}, and the ages {YOUNGEST} to {OLDEST}."
            )
        model = self._model
        old = (identity.age - YOUNGEST) / (OLDEST - YOUNGEST)
        muscle, weight = (
            (1 - np.abs(level - np.array([-1, 0, 1]))).clip(0) for level in identity.build
        )
        blend = np.concatenate([identity.ancestry, np.outer(muscle, weight).ravel()])
        male = GENDER_SLIDER[identity.gender]
        stages = np.outer([1 - male, male], [1 - old, old])
        control = (
            model.base
            + np.tensordot(stages[..., None] * blend, model.macros, 3)
            + old * model.ageing
            + np.tensordot(identity.traits, model.traits, 1)
            + np.tensordot(identity.asymmetries, model.asymmetries, 1)
        ) * identity.size
        return rigid_fit(control, self._mean).apply(control)


def write_dataset(
    folder: PathLike,
    subjects: int = 200,
    *,
    per_subject: int = 6,
    test_subjects: int = 10,
    seed: int = 0,
    progress: Progress = silent,
) -> tuple[Path, Path]:
    """Write folder/train and folder/test, each PLY files and a labels.csv, and return those two.

    A training subject has one gender and age, as a real one does, and `per_subject` expressions:
    neutral and random others, or any one if `per_subject` is 1. A test subject has every
    expression, and the true neutral face in the other gender and at each of `TEST_AGES`.
    """
    if subjects < 1 or test_subjects < 1 or not 1 <= per_subject <= len(EXPRESSIONS):
        raise InputError(
            f"Each split needs a subject, and each subject 1 to {len(EXPRESSIONS)} expressions."
        )
    generator = FaceGenerator()
    # Separate streams keep the test subjects the same at every size of training set.
    train_rng, test_rng = np.random.default_rng(seed).spawn(2)
    splits = {
        "train": [
            list(_training_faces(generator, train_rng, per_subject)) for _ in range(subjects)
        ],
        "test": [list(_test_faces(generator, test_rng)) for _ in range(test_subjects)],
    }
    done, total = 0, sum(len(faces) for people in splits.values() for faces in people)
    for split, people in splits.items():
        rows: list[tuple[object, ...]] = [("path", "subject", "expression", "gender", "age")]
        for number, faces in enumerate(people):
            subject = f"{split}{number:04d}"
            for person, expression in faces:
                name = f"{subject}_{expression}_{person.gender}_{person.age}.ply"
                mesh = generator.template.with_vertices(generator.face(person, expression))
                write_mesh(mesh, Path(folder, split, name))
                rows.append((name, subject, expression, person.gender, person.age))
                done += 1
                progress("Generating faces", done, total)
        with (
            atomic_path(Path(folder, split, "labels.csv")) as partial,
            partial.open("w", newline="") as file,
        ):
            csv.writer(file).writerows(rows)
    return Path(folder, "train"), Path(folder, "test")


def _training_faces(
    generator: FaceGenerator, rng: np.random.Generator, count: int
) -> Iterator[tuple[Identity, str]]:
    person = generator.identity(rng)
    names = rng.permutation(list(EXPRESSIONS)).tolist()
    if count > 1:
        names.sort(key=lambda name: name != "neutral")
    for name in names[:count]:
        yield person, name


def _test_faces(
    generator: FaceGenerator, rng: np.random.Generator
) -> Iterator[tuple[Identity, str]]:
    person = generator.identity(rng)
    for name in EXPRESSIONS:
        yield person, name
    yield replace(person, gender=GENDERS[1 - GENDERS.index(person.gender)]), "neutral"
    for age in TEST_AGES:
        if age != person.age:
            yield replace(person, age=age), "neutral"
