"""How gender and age change a face: a smooth trend through the twelve average scans."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.spatial.distance import cdist

from gmapkit.data.synthetic import OLDEST, YOUNGEST
from gmapkit.mesh.face.anatomy import ramp
from tools.bundled_model.sources import Averages

# Men's faces are 143.5 mm wide and 122.7 mm long, and women's 135.1 and 113.4, in the NIOSH survey
# of 3,997 adults (Zhuang and Bradtmiller, 2005). The averages themselves have no real size.
MALE_OVER_FEMALE_SIZE = np.sqrt(143.5 / 135.1 * 122.7 / 113.4)
# An average holds only ten people, so the square of age and its product with gender are noisy.
SECOND_ORDER_SHARE = 0.5
# Averaging blurs folds that lie differently on each person. Detail below this length is restored.
FOLD_MM, FOLD_GAIN = 5.0, 2.4
UNRELIABLE_SMOOTHING_MM = 10.0
PARTING_MM, SEAL_MM = 6.0, (9.0, 2.5)


class Traits:
    """`fields` (4, V, 3) are the offsets for the four `terms`. Gender's includes size."""

    def __init__(
        self, averages: Averages, mean: np.ndarray, mirror: np.ndarray, open_mouth: np.ndarray
    ) -> None:
        male, ages = np.meshgrid([0, 1], averages.ages, indexing="ij")
        design = np.column_stack([np.ones(male.size), terms(male.ravel(), ages.ravel())])
        trends = np.tensordot(np.linalg.pinv(design)[1:], np.concatenate(averages.shapes), 1)

        binding = averages.binding
        reach = np.linalg.norm(binding.on_source - averages.nose_tip, axis=1)
        unreliable = ramp(reach, averages.RELIABLE_MM, averages.RELIABLE_MM + 30)
        lengths = 1 + UNRELIABLE_SMOOTHING_MM * unreliable
        fields = binding.to_template(trends, lengths)
        folds = fields[1] - binding.to_template(trends[1], np.maximum(lengths, FOLD_MM))
        seal = _lip_seal(mean, open_mouth)
        fields, folds = np.array([seal @ field for field in fields]), seal @ folds
        fields[2:] *= SECOND_ORDER_SHARE
        # With the square of the years since youth, so that a young face gets no inverted folds.
        self._restored = symmetric((FOLD_GAIN - 1) * folds, mirror)
        fields[1:3] += [self._restored, self._restored / 2]
        fields[0] += np.log(MALE_OVER_FEMALE_SIZE) / 2 * (mean - mean.mean(0))
        self.fields = symmetric(fields, mirror)

    def restored_folds(self, age: float) -> np.ndarray:
        """(V, 3): how much deeper the folds are at that age than in the averages."""
        return (terms(0, age) - terms(0, YOUNGEST))[1:3] @ [1, 0.5] * self._restored


def terms(male: ArrayLike, age: ArrayLike) -> np.ndarray:
    """(..., 4): gender, age, its square and their product, each of mean zero over adults."""
    gender = 2.0 * np.asarray(male) - 1
    years = (np.asarray(age) - YOUNGEST) / (OLDEST - YOUNGEST) * 2 - 1
    return np.stack([gender, years, years**2 - 1 / 3, gender * years], axis=-1)


def symmetric(fields: np.ndarray, mirror: np.ndarray) -> np.ndarray:
    """The part of (..., V, 3) positions or offsets that a mirror in x = 0 keeps."""
    return (fields + fields[..., mirror, :] * [-1, 1, 1]) / 2


def _lip_seal(mean: np.ndarray, open_mouth: np.ndarray) -> sparse.csr_array:
    """(V, V): averages an offset between lips that touch, so that thinner lips stay shut."""
    distances, drop = cdist(mean, mean), open_mouth[:, 1]
    distances[np.abs(drop[:, None] - drop) < PARTING_MM + distances] = np.inf
    shares = ramp(distances.min(1), *SEAL_MM) / 2
    nearness = sparse.csr_array(
        np.exp(-np.square(distances / SEAL_MM[1])) * (distances < SEAL_MM[0])
    )
    opposite = sparse.diags_array(shares / nearness.sum(1).clip(1e-30)) @ nearness
    return sparse.csr_array(sparse.diags_array(1 - shares) + opposite)
