"""`model.json`: everything about a model but its weights. The panel imports this."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from msumlp.errors import MsumlpError
from msumlp.labels import MAX_LABELS, Label, name_key
from msumlp.networks.registry import NETWORKS
from msumlp.records import from_json, read_json, require

FORMAT_VERSION = 1
CARD_FILE = "model.json"
WEIGHTS_FILE = "weights.safetensors"
MAX_PATCH_VOXELS = 2**26

Orientation = Literal["anatomical", "stack", "free"]
ClickModel = Literal["general", "heart"]
Template = Literal["mni152-t1"]
Triple = tuple[float, float, float]


@dataclass(frozen=True)
class NetworkSpec:
    name: str
    patch: tuple[int, int, int]
    options: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        require(self.name in NETWORKS, f"the network '{self.name}' is not one of {', '.join(NETWORKS)}")
        fits = min(self.patch) > 0 and math.prod(self.patch) <= MAX_PATCH_VOXELS
        require(fits, f"a patch must have 1 to {MAX_PATCH_VOXELS:,} voxels")


@dataclass(frozen=True)
class Window:
    """A fixed normalisation, for intensities with a physical meaning."""

    low: float
    high: float
    mean: float
    deviation: float

    def __post_init__(self) -> None:
        require(self.deviation > 0 and self.high > self.low, "a window needs a width and a deviation above 0")


@dataclass(frozen=True)
class Channel:
    name: str
    window: Window | None = None  # without one, a z-score per image


@dataclass(frozen=True)
class InputSpec:
    """How a scan becomes the network's input. Axes are (slice, row, column)."""

    channels: list[Channel]
    orientation: Orientation
    spacing: Triple | None  # None scales each slice to the patch
    keep_slices: bool = False  # resample across slices only when they are far from `spacing`
    colour: bool = False
    in_pixels: bool = False  # `spacing` counts pixels, not mm

    def __post_init__(self) -> None:
        require(self.channels, "a model needs a channel")
        require(self.spacing is None or min(self.spacing) > 0, "a spacing must be above 0")


@dataclass(frozen=True)
class ExpectedScan:
    modality: str | None = None  # a DICOM code: CT, MR, US, ...
    smallest_mm: Triple | None = None
    largest_mm: Triple | None = None
    roi_mm: Triple | None = None  # along R, A and S; set by a model that knows crops only
    compact_ml: float | None = None  # the smallest anatomy seen; set where that is one piece and fits in a patch


@dataclass(frozen=True)
class Site:
    """Where a whole scan has one of the crops that the model knows."""

    name: str
    template: Template
    centre_mm: Triple  # RAS, in the template
    smallest_ml: float  # shared evenly among the labels; finding less of one means that the crop is misplaced
    labels: list[Label]  # what the model's labels are called here, in their order


@dataclass(frozen=True)
class Cleanup:
    """Within `labels` taken together, drop islands under this share of the largest one."""

    labels: list[int]
    smallest_share: float


@dataclass(frozen=True)
class CycleMeasures:
    """Labels of a beating organ: cavities get an ejection fraction, walls a mass. The first cavity sets the frames."""

    cavities: list[int]
    walls: list[int]
    wall_density_g_per_ml: float


@dataclass(frozen=True)
class About:
    purpose: str = ""
    data: str = ""
    credit: str = ""
    licence: str = "Not stated"
    never_seen: str = ""


@dataclass(frozen=True)
class Provenance:
    cases: int
    minutes: float
    steps: int
    device: str
    started_from: str | None = None
    fingerprints: list[str] = field(default_factory=list)  # hashes, so that a training case is never scored unmarked


@dataclass(frozen=True)
class LabelScore:
    name: str
    dice: float | None
    hd95: float | None


@dataclass(frozen=True)
class Scores:
    cases: int
    dice: float
    dice_interval: tuple[float, float] | None
    labels: list[LabelScore]
    distance_unit: str
    worst_dice: list[float]
    caveats: list[str] = field(default_factory=list)
    ejection_fraction_error: dict[str, float] = field(default_factory=dict)  # mean absolute, in points


@dataclass(frozen=True)
class ModelCard:
    name: str
    network: NetworkSpec
    input: InputSpec
    labels: list[Label]
    expects: ExpectedScan = ExpectedScan()
    sites: list[Site] = field(default_factory=list)
    mirror_axes: list[int] = field(default_factory=list)
    always_mirrored: list[int] = field(default_factory=list)  # those that are averaged over without being asked
    cleanup: list[Cleanup] = field(default_factory=list)
    doubt_temperature: float = 1.0
    cycle: CycleMeasures | None = None
    clicks: ClickModel = "general"
    about: About = About()
    training: Provenance | None = None
    scores: Scores | None = None
    format_version: int = FORMAT_VERSION

    def __post_init__(self) -> None:
        count, values = len(self.labels), {label.value for label in self.labels}
        require(0 < count <= MAX_LABELS, f"a model has 1 to {MAX_LABELS} labels")
        every = self.every_label
        require(
            len({x.value for x in every}) == len({name_key(x.name) for x in every}) == len(every),
            "two labels are alike",
        )
        require(all(len(site.labels) == count for site in self.sites), "a site needs one label for each of the model's")
        placeable = self.expects.roi_mm and self.input.spacing and self.input.orientation == "anatomical"
        require(placeable or not self.sites, "sites need 'roi_mm', a spacing and the anatomical orientation")
        named = [value for rule in self.cleanup for value in rule.labels]
        named += self.cycle.cavities + self.cycle.walls if self.cycle else []
        require(values.issuperset(named), "'cleanup' or 'cycle' names a value that no label has")
        require({0, 1, 2}.issuperset(self.mirror_axes), "mirror axes are 0, 1 and 2")
        require(set(self.always_mirrored) <= set(self.mirror_axes), "'always_mirrored' must be among the mirror axes")
        require(self.doubt_temperature > 0, "the doubt temperature must be above 0")

    @property
    def site_labels(self) -> list[Label]:
        return [label for site in self.sites for label in site.labels]

    @property
    def every_label(self) -> list[Label]:
        """Those of a crop, then those of each site."""
        return self.labels + self.site_labels

    @property
    def input_names(self) -> list[str]:
        """One name per image that the user gives."""
        return ["colour picture"] if self.input.colour else [channel.name for channel in self.input.channels]

    @property
    def score_text(self) -> str:
        return f"Dice {self.scores.dice:.3f} on {self.scores.cases} held-out cases" if self.scores else "Not scored"


def read_card(folder: Path) -> ModelCard:
    path = folder / CARD_FILE
    if not path.is_file():
        raise MsumlpError(f"{folder} is not a model: it has no {CARD_FILE}.")
    content = read_json(path)
    version = content.get("format_version")
    if version != FORMAT_VERSION:
        raise MsumlpError(
            f"{path} has format version {version}, and this release reads version {FORMAT_VERSION}. "
            "A newer model needs a newer MSUMLPSegment."
        )
    return from_json(ModelCard, content, path)
