"""Reading a label file as people save one, and placing it on its image's grid."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from msumlp.errors import MsumlpError
from msumlp.imaging import formats
from msumlp.imaging.grid import Grid, bounding_box
from msumlp.imaging.image import Image, LabelMap, Segment, cropped_segment
from msumlp.imaging.read import read_scan, reading
from msumlp.imaging.resample import resample_labels
from msumlp.imaging.segment_algebra import combined, flattened, mask_on
from msumlp.labels import MAX_LABEL_VALUE, MAX_LABELS, Label, default_label, name_key, with_free_value

# More greys than this, none of which fills an area, are a soft edge rather than thin structures.
MOST_THIN_CLASSES = 4


@dataclass(frozen=True, eq=False)
class Mask:
    array: np.ndarray
    named: list[Label] = field(default_factory=list)  # where the file names its values
    notes: list[str] = field(default_factory=list)


def value_counts(array: np.ndarray) -> dict[int, int]:
    """How many voxels hold each value above 0."""
    counts = np.bincount(array[array != 0])
    return {int(value): int(counts[value]) for value in np.flatnonzero(counts)}


def read_mask(path: Path, grid: Grid) -> Mask:
    with reading(path):
        ending = formats.ending_of(path)
        if ending == formats.SEG_NRRD and (segments := _stored_segments(path, grid)):
            return _flat_segments(segments, grid)
        if ending in formats.PICTURES:
            from msumlp.imaging.pictures import read_picture

            frames = read_picture(path, as_mask=True).frames
        else:
            frames = read_scan(path).frames
        image = frames[0]
        if len(frames) > 1 or (len(image.array) > 1 and not image.colour):
            raise MsumlpError("It holds several frames or layers, and one label map is needed.")
        array, named = _colours(image, ending) if image.colour else (_values(image.array[0], ending), [])
        if not (image.grid.calibrated and grid.calibrated):
            if array.shape != grid.shape:
                sizes = [" x ".join(map(str, shape[:0:-1])) for shape in (array.shape, grid.shape)]
                raise MsumlpError(f"It is {sizes[0]} pixels, and its image is {sizes[1]}.")
            return Mask(array, named)
        if image.grid.matches(grid):
            return Mask(array, named)
        _require_overlap(_count_inside(array, image.grid, grid), int(np.count_nonzero(array)))
        note = "The labels are on another grid, and are placed by position."
        return Mask(resample_labels(array, image.grid, grid), named, [note])


def _count_inside(array: np.ndarray, source: Grid, grid: Grid) -> int:
    whole = resample_labels(np.ones((1, 1, 1), np.uint8), grid.resized((1, 1, 1)), source)
    return int(np.count_nonzero(whole[array != 0]))


def _require_overlap(inside: float, total: float) -> None:
    if inside < 0.5 * total:
        share = f"only {inside / total:.0%}" if inside else "none"
        raise MsumlpError(f"The labels do not overlap the image: in patient space, {share} of them lie inside it.")


def read_segments(path: Path, grid: Grid, labels: list[Label]) -> list[Segment]:
    """The file's segments, overlaps and all, and an empty one for each of `labels` that it lacks.

    A label map's values are named by `labels`; a single class is that one label, whatever its value.
    """
    with reading(path):
        segments = _stored_segments(path, grid) if formats.ending_of(path) == formats.SEG_NRRD else []
    if not segments:
        mask = read_mask(path, grid)
        values, known = list(value_counts(mask.array)), {label.value: label for label in mask.named or labels}
        if len(values) == len(known) == 1 and values[0] in (1, 255):
            return [cropped_segment(next(iter(known.values())), mask.array > 0, grid)]
        named = [known.get(v) or default_label(v, n) for n, v in enumerate(sorted({*values, *known}))]
        segments = LabelMap(mask.array, grid, named).segments()
    for label in labels:
        if name_key(label.name) not in (name_key(segment.label.name) for segment in segments):
            free = with_free_value(label, [segment.label for segment in segments])
            segments.append(cropped_segment(free, np.zeros((1, 1, 1), bool), grid))
    return segments


def _stored_segments(path: Path, grid: Grid) -> list[Segment]:
    """Those of a `.seg.nrrd`, placed on `grid`. Segments of one name are joined, and each gets a value of its own."""
    from msumlp.imaging.seg_nrrd import read_seg_nrrd

    stored = read_seg_nrrd(path)
    by_name: dict[str, Segment] = {}
    inside = 0.0
    for segment in stored:
        source = segment.grid
        if not grid.calibrated:  # Slicer took the picture's DPI for a spacing, and we count pixels
            row, column = source.spacing[1:] / grid.spacing[1:]
            source = replace(source, affine=np.diag([1 / column, 1 / row, 1, 1]) @ source.affine)
        part = grid.cropped(grid.box_around(source.corners) or (slice(0, 1),) * 3)
        label = with_free_value(segment.label, [known.label for known in by_name.values()])
        placed, known = (
            Segment(label, resample_labels(segment.mask, source, part), part),
            by_name.get(name_key(label.name)),
        )
        by_name[name_key(label.name)] = combined(known, placed, np.logical_or) if known else placed
        inside += _count_inside(segment.mask, source, grid)
    _require_overlap(inside, sum(int(np.count_nonzero(segment.mask)) for segment in stored))
    return list(by_name.values())


def _flat_segments(segments: list[Segment], grid: Grid) -> Mask:
    """Where two overlap the smaller wins, so a tumour stays visible in its organ."""
    label_map, notes = flattened(segments, grid), []
    names = {label.value: label.name for label in label_map.labels}
    for segment in segments:
        if box := grid.box_around(segment.grid.corners):
            for value, count in value_counts(label_map.array[box][mask_on(segment, grid.cropped(box))]).items():
                if value != segment.label.value:
                    notes.append(
                        f"'{names[value]}' overlaps '{segment.label.name}' in {count} voxels; the smaller one wins."
                    )
    return Mask(label_map.array, label_map.labels, notes)


def _values(array: np.ndarray, ending: str) -> np.ndarray:
    if array.dtype.kind == "f":
        if np.isfinite(array).all() and np.abs(array - array.round()).max() < 0.01:
            array = array.round()
        elif array.min() >= 0 and array.max() <= 1.001:
            array = array >= 0.5
        else:
            raise MsumlpError("Its values are not whole numbers. Was it resampled with interpolation, or is it a scan?")
    if array.min() < 0 or int(array.max()) > MAX_LABEL_VALUE:
        raise MsumlpError(f"Its values run from {array.min()} to {array.max()}; labels are 0 to {MAX_LABEL_VALUE}.")
    array = array.astype(np.uint8 if array.max() < 256 else np.uint16)
    if ending in formats.PICTURES and _has_soft_edges(array, lossy=ending in (".jpg", ".jpeg")):
        return (array >= 128) * np.uint8(255)
    if len(value_counts(array)) > MAX_LABELS:
        raise MsumlpError(f"It has more than {MAX_LABELS} different values. Is it a scan rather than a label map?")
    return array


def _has_soft_edges(array: np.ndarray, lossy: bool) -> bool:
    """A class fills areas with one value; smoothing and JPEG leave their greys only along edges."""
    box = bounding_box(array, 1)
    if box is None or array.dtype != np.uint8 or (array.max() < 200 and not lossy):
        return False
    part = array[box].astype(np.int16)
    centre = part[:, 1:-1, 1:-1]
    neighbours = (part[:, :-2, 1:-1], part[:, 2:, 1:-1], part[:, 1:-1, :-2], part[:, 1:-1, 2:])
    flat = np.all([np.abs(centre - neighbour) <= 4 * lossy for neighbour in neighbours], axis=0)
    grey = (centre > 40 * lossy) & (centre < 255 - 40 * lossy)
    has_grey_class = np.count_nonzero(flat & grey) > 0.25 * np.count_nonzero(grey)
    if lossy and (has_grey_class or array.max() < 128):
        raise MsumlpError("JPEG has blurred the values of its classes. Save masks as PNG.")
    return not has_grey_class and (lossy or len(value_counts(array)) > MOST_THIN_CLASSES)


def _colours(image: Image, ending: str) -> tuple[np.ndarray, list[Label]]:
    """Each colour but black is a class, named after its colour."""
    if np.ptp(image.array, axis=0).max() < 32:  # grey, with a tint that compression or a brush has left
        return _values(image.array.min(0), ending), []
    packed = np.tensordot([1 << 16, 1 << 8, 1], image.array.astype(np.int64), 1)
    colours = np.union1d(packed, [0])
    if len(colours) > 32:
        raise MsumlpError(f"It has {len(colours)} colours. Save masks as PNG, with one flat colour per class.")
    named = [Label(i, f"#{c:06x}", (c >> 16, c >> 8 & 255, c & 255)) for i, c in enumerate(colours.tolist()) if i]
    return np.searchsorted(colours, packed).astype(np.uint8), named
