"""The choices that decide what a run computes. A run resumes only with the same ones."""

from dataclasses import dataclass

from gmapkit.errors import InputError

RECIPES = {
    "residual": "gmapkit.training.residual.recipe:ResidualRecipe",
    "paper": "gmapkit.training.paper.recipe:PaperRecipe",
}
DEFAULT_RECIPE = "residual"
PRECISIONS = ("auto", "float32", "bfloat16")
ABLATIONS = ("geometric-map", "pyramid", "symmetry", "reconstruction")
"""The paper's, which both recipes take."""
LINEAR_PARTS = ("linear", "locality", "transfer", "strength", "regression")
"""The residual recipe's whole linear edit, and some of its parts."""
MAX_BATCH_SIZE = 4096
MAX_WIDTH = 256


@dataclass(frozen=True)
class Settings:
    """None leaves the choice to the recipe."""

    recipe: str = DEFAULT_RECIPE
    steps: int | None = None
    minutes: float | None = None
    batch_size: int | None = None
    """Faces per step, over all processes."""
    seed: int = 0
    unpaired: bool = False
    width: int | None = None
    """Channels of the networks' first layers."""
    learning_rate: float | None = None
    precision: str = "auto"
    validation_share: float = 0.1
    """The share of the subjects that is held out."""
    without: tuple[str, ...] = ()
    """Parts of the recipe to leave out."""
    small_start: bool = False
    """Whether the paper recipe's output layers start smaller than published, for short runs."""
    compile: bool | None = None
    """Whether to compile the networks for a GPU. It changes only the speed, so it may differ."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "without", tuple(sorted(set(self.without))))
        _check_choice("precision", self.precision, PRECISIONS)
        for part in self.without:
            if self.recipe in RECIPES:
                _check_choice("part to leave out", part, ABLATIONS + LINEAR_PARTS)
            if part in LINEAR_PARTS and self.recipe == "paper":
                raise InputError(f"The paper recipe has no {part} part to leave out.")
        if self.small_start and self.recipe != "paper":
            raise InputError("--small-start changes the paper recipe. Add --recipe paper.")
        if self.steps is not None and self.minutes is not None:
            raise InputError("Give --steps or --minutes, not both.")
        _check_range("steps", self.steps, 0, 10**12)
        _check_range("minutes", self.minutes, 0, 10**7)
        _check_range("batch size", self.batch_size, 2, MAX_BATCH_SIZE)
        _check_range("seed", self.seed, 0, 2**63 - 1)
        _check_range("width", self.width, 1, MAX_WIDTH)
        _check_range("learning rate", self.learning_rate, 1e-12, 1)
        _check_range("validation share", self.validation_share, 0, 0.5)


def _check_choice(name: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise InputError(f"{value!r} is not a {name}. Choose from: {', '.join(choices)}.")


def _check_range(name: str, value: float | None, low: float, high: float) -> None:
    if value is not None and not low <= value <= high:
        raise InputError(f"The {name} must be between {low} and {high}, not {value}.")
