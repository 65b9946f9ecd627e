"""What a label value stands for: a name, a colour and coded terms."""

import colorsys
from dataclasses import dataclass, replace

from msumlp.records import require

MAX_LABELS = 254
MAX_LABEL_VALUE = 65535
TERMINOLOGY = "Segmentation category and type - DICOM master list"
REGION_CONTEXT = "Anatomic codes - DICOM master list"


@dataclass(frozen=True)
class Code:
    scheme: str
    value: str
    meaning: str


TISSUE = Code("SCT", "85756007", "Tissue")


@dataclass(frozen=True)
class Label:
    value: int
    name: str
    color: tuple[int, int, int]
    category: Code = TISSUE
    type: Code = TISSUE
    modifier: Code | None = None

    def __post_init__(self) -> None:
        require(0 < self.value <= MAX_LABEL_VALUE, f"the value of '{self.name}' must be 1 to {MAX_LABEL_VALUE}")
        require(all(0 <= part <= 255 for part in self.color), f"the colour of '{self.name}' must be 0 to 255")

    @property
    def terminology_entry(self) -> str:
        """Slicer's `TerminologyEntry` tag."""
        codes = [f"{c.scheme}^{c.value}^{c.meaning}" if c else "^^" for c in (self.category, self.type, self.modifier)]
        return "~".join([TERMINOLOGY, *codes, REGION_CONTEXT, "^^", "^^"])


def label_from_slicer(value: int, name: str, color: tuple[float, ...], terminology_entry: str) -> Label:
    fields = [field.split("^") for field in terminology_entry.split("~")[1:4]] + [[]] * 3
    category, kind, modifier = (Code(*field) if len(field) == 3 and all(field) else None for field in fields[:3])
    red, green, blue = (min(max(round(255 * part), 0), 255) for part in color)
    return Label(value, name, (red, green, blue), category or TISSUE, kind or TISSUE, modifier)


def default_label(value: int, index: int, name: str | None = None) -> Label:
    """Hues a golden angle apart stay distinct however many labels there are."""
    red, green, blue = (round(255 * part) for part in colorsys.hsv_to_rgb((0.02 + 0.382 * index) % 1, 0.65, 0.92))
    return Label(value, name or f"label {value}", (red, green, blue))


def name_key(name: str) -> str:
    """Names that differ only in letter case or word spacing mean the same segment."""
    return " ".join(name.replace("_", " ").casefold().split())


def with_free_value(label: Label, taken: list[Label]) -> Label:
    values = {other.value for other in taken}
    return replace(label, value=max(values) + 1) if label.value in values else label
