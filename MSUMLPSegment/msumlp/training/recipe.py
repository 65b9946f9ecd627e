"""A recipe fixes some of the choices that the planner would make. The panel imports this."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from msumlp.errors import MsumlpError
from msumlp.labels import Label
from msumlp.models.card import About, Cleanup, ClickModel, CycleMeasures, Orientation, Site, Triple
from msumlp.records import from_json, read_json, require

_PACKAGE = Path(__file__).parents[1]
# An installed package has its own copy of the checkout's recipes.
RECIPE_FOLDERS = (_PACKAGE / "recipes", _PACKAGE.parents[1] / "training")

Optimizer = Literal["muon", "adamw", "adam", "sgd"]
Decay = Literal["linear", "poly", "cosine"]


@dataclass(frozen=True)
class Augmentation:
    """Each is the chance that a patch gets it, except where a unit or a range is named."""

    rotation: float = 0.3
    rotation_degrees: float = 20
    quarter_turns: bool = False
    scaling: float = 0.3
    scale_range: tuple[float, float] = (0.8, 1.25)
    stretch: float = 0.0
    warp: float = 0.0
    slice_distance: float = 0.0  # thick slices are dropped or repeated, as if they lay further apart or closer
    splice: float = 0.0  # about half of the patch gives way to another case's, which rewards local evidence
    noise: float = 0.1
    blur: float = 0.1
    brightness: float = 0.15
    contrast: float = 0.15
    low_resolution: float = 0.1
    gamma: float = 0.3
    gamma_range: tuple[float, float] = (0.67, 1.5)
    inverted_gamma: float = 0.1
    bias_field: float = 0.15
    dark_outside: float = 0.0  # past the image's edge lies its lowest value, as around a sector, and not its mean

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if name.endswith("_range"):
                require(0.2 <= value[0] <= value[1] <= 5, f"'{name}' must rise, within 0.2 to 5")
            else:
                require(name == "rotation_degrees" or 0 <= value <= 1, f"'{name}' must be 0 to 1")


@dataclass(frozen=True)
class Regimen:
    """How the weights are trained."""

    batch: int  # over all ranks together
    augmentation: Augmentation
    optimizer: Optimizer = "muon"
    learning_rate: float = 3e-3
    weight_decay: float = 0.03
    decay: Decay = "linear"
    foreground_share: float = 0.67
    patience_steps: int | None = None

    def __post_init__(self) -> None:
        require(0 < self.batch <= 4096, "'batch' must be 1 to 4096")
        require(
            self.learning_rate > 0 and self.weight_decay >= 0, "the rate must be above 0, the weight decay not below"
        )


@dataclass(frozen=True)
class Recipe:
    name: str | None = None
    minutes: float | None = None
    steps: int | None = None
    network: str | None = None
    network_options: dict[str, Any] = field(default_factory=dict)
    patch: tuple[int, int, int] | None = None
    spacing: Triple | None = None
    orientation: Orientation | None = None
    mirror_axes: list[int] | None = None
    regimen: dict[str, Any] = field(default_factory=dict)  # any fields of Regimen
    augmentation: dict[str, Any] = field(default_factory=dict)  # any fields of Augmentation
    cleanup: list[Cleanup] | None = None
    labels: list[Label] = field(default_factory=list)  # matched to the dataset's by value
    modality: str | None = None
    roi_mm: Triple | None = None
    sites: list[Site] = field(default_factory=list)
    cycle: CycleMeasures | None = None
    clicks: ClickModel = "general"
    about: About | None = None


def recipe_files() -> dict[str, Path]:
    folder = next((folder for folder in RECIPE_FOLDERS if folder.is_dir()), RECIPE_FOLDERS[0])
    return {path.stem: path for path in sorted(folder.glob("*.json"))}


def read_recipe(recipe: str | Path) -> Recipe:
    path = Path(recipe) if Path(recipe).is_file() else recipe_files().get(str(recipe))
    if path is None:
        raise MsumlpError(f"There is no recipe '{recipe}'. Give a JSON file or one of: {', '.join(recipe_files())}.")
    read = from_json(Recipe, read_json(path), path)
    from_json(Regimen, {"batch": 1, **read.regimen, "augmentation": read.augmentation}, path)
    return read
