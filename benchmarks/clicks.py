"""A simulated user corrects each validation case with five clicks; also, how well doubt points at the errors."""

import argparse
from pathlib import Path

import numpy as np
from scipy import ndimage

from msumlp.correction.corrector import Corrector, Edits, click_network
from msumlp.correction.evidence import Evidence
from msumlp.correction.simulated_user import largest_mistake
from msumlp.datasets.cases import read_reference
from msumlp.datasets.survey import survey
from msumlp.imaging.grid import Grid
from msumlp.imaging.image import Image, LabelMap
from msumlp.imaging.segment_algebra import flattened, mask_dice
from msumlp.inference.segmenter import Options, Prediction, Segmenter, open_segmenter

CLICKS = 5
AROUND = (5, 10, 20)  # voxels in the slice's plane
RADII = (2, 3, 4, 6, 8, 11, 15, 20, 27, 36)


def dice(found: np.ndarray, wanted: np.ndarray, values: list[int]) -> float:
    pairs = [(found == value, wanted == value) for value in values]
    return float(np.mean([mask_dice(a, b) for a, b in pairs if a.any() or b.any()]))


def clicked(corrector: Corrector, start: LabelMap, wanted: np.ndarray) -> list[float]:
    """The Dice before and after each click."""
    edits, values, found = Edits.fresh(start.segments()), [label.value for label in start.labels], start.array
    scores = [dice(found, wanted, values)]
    for _ in range(CLICKS):
        if mistake := largest_mistake(found, wanted, start.grid):
            point = start.grid.to_world(mistake.deepest[None])
            edits = corrector.click(edits, values.index(mistake.value), point, mistake.including)
            found = flattened(edits.segments, start.grid).array
        scores.append(dice(found, wanted, values))
    return scores


def brushed(start: LabelMap, wanted: np.ndarray, radius: float) -> float:
    """The ball paints over anything, and erases only the chosen segment, as the Segment Editor's brush does."""
    found, grid = start.array.copy(), start.grid
    for _ in range(CLICKS):
        if mistake := largest_mistake(found, wanted, grid):
            axes = np.ogrid[tuple(map(slice, grid.shape))]
            ball = (
                sum(((a - c) * s) ** 2 for a, c, s in zip(axes, mistake.deepest, grid.spacing, strict=True))
                <= radius**2
            )
            found[ball & (mistake.including | (found == mistake.value))] = mistake.value * mistake.including
    return dice(found, wanted, [label.value for label in start.labels])


def errors_in_most_doubtful_tenth(prediction: Prediction, wanted: np.ndarray, grid: Grid, around: int) -> list[int]:
    """Of the voxels in and around the predicted segments: the errors in that tenth, all errors, and all voxels."""
    found, size = prediction.label_map.array, [1 if axis == grid.slice_axis else 2 * around + 1 for axis in range(3)]
    region = ndimage.maximum_filter(found > 0, size)
    wrong = (found != wanted)[region][np.argsort(-prediction.closeness[region].astype(int), kind="stable")]
    return [wrong[: len(wrong) // 10].sum(), wrong.sum(), len(wrong)]


def measure_case(segmenter: Segmenter, image: Image, wanted: np.ndarray, unguided: bool) -> tuple[list, list, list]:
    prediction, decide = (
        segmenter.segment(image, Options(doubt=True)),
        click_network(None if unguided else segmenter.card),
    )
    start = prediction.label_map
    if unguided:
        start = LabelMap(np.zeros_like(start.array), start.grid, start.labels)
    corrector = Corrector(image, image.grid, decide, None if unguided else Evidence(image, segmenter, Options()))
    brushes = [brushed(start, wanted, radius) for radius in RADII]
    errors = [errors_in_most_doubtful_tenth(prediction, wanted, image.grid, around) for around in AROUND]
    return clicked(corrector, start, wanted), brushes, errors


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("model")
    parser.add_argument("--unguided", action="store_true", help="start from nothing, and go by the image alone")
    arguments = parser.parse_args()
    segmenter, checked, results = open_segmenter(arguments.model), survey(arguments.dataset), []
    values = np.array([0, *(label.value for label in segmenter.card.labels)], np.uint8)
    for facts in checked.cases:
        image, classes = read_reference(facts.case, checked.classes, False)
        results.append(measure_case(segmenter, image, values[classes], arguments.unguided))
    clicks, brushes, doubt = map(np.array, zip(*results, strict=True))
    clicks, brushes = clicks.mean(0), brushes.mean(0)
    ours, brush = ((score - clicks[0]) / (1 - clicks[0]) for score in (clicks[-1], brushes.max()))
    print(f"{len(results)} cases. Dice after 0 to {CLICKS} clicks: {' '.join(f'{score:.3f}' for score in clicks)}")
    print(
        f"Error removed: {ours:.1%}; by the best ball brush "
        f"(radius {RADII[brushes.argmax()]}): {brush:.1%}; {ours / brush:.2f}x"
    )
    for around, (in_tenth, errors, voxels) in zip(AROUND, doubt.transpose(1, 2, 0), strict=True):
        per_case = 10 * in_tenth / np.maximum(errors, 1)  # 0 where nothing was found
        print(
            f"Within {around} voxels, {errors.sum() / voxels.sum():.1%} are wrong. The most doubtful tenth holds "
            f"{per_case.mean():.1f}x its share of them in the mean over cases, "
            f"and {10 * in_tenth.sum() / errors.sum():.1f}x with all cases' errors pooled"
        )


if __name__ == "__main__":
    main()
