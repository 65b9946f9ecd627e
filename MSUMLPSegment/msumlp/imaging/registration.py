"""Finding a template in a scan of the same contrast: a search over poses, then an affine fit."""

import itertools
from dataclasses import dataclass

import numpy as np
from scipy import fft, ndimage
from scipy.spatial.transform import Rotation

from msumlp.imaging.grid import PATIENT_AXES, Grid, covering_grid, transform
from msumlp.imaging.image import Image
from msumlp.imaging.read import finite
from msumlp.imaging.resample import resample_image

SEARCH_MM = 8.0
EVENING_MM = 50.0
# Degrees about the R, A and S axes. The fit reaches about half a step further.
TURNS = list(itertools.product((-44, -22, 0, 22, 44), (-28, 0, 28), (-28, 0, 28)))
SEARCH_SCALES = (0.8, 1.0)
POSES_PER_SCALE = 2
BRAIN_TO_HEAD = 0.8
FEW_POINTS, MANY_POINTS = 2000, 12_000
STEPS = 20
SETTLED_MM = 0.15
LARGEST_STEP_MM = 6.0
SCALES = (0.62, 1.35)


@dataclass(frozen=True, eq=False)
class Alignment:
    to_scan: np.ndarray  # from the template's millimetres to the scan's
    correlation: float  # 0 where the pose is not one that a body can have


def align(image: Image, template: Image) -> Alignment:
    """The template is 0 outside its anatomy. Only that anatomy and a thin dark rim are compared."""
    fine, template = (_evened(_shrunk(each, float(template.grid.spacing.mean()))) for each in (image, template))
    scan, small = _shrunk(fine, SEARCH_MM), _shrunk(template, SEARCH_MM)
    poses = [_fit(scan, small, pose).to_scan for scale in SEARCH_SCALES for pose in _search(scan, small, scale)]
    # A coarse fit may take the scalp for the brain's edge, so each pose is also tried smaller.
    shrink = np.diag([*[BRAIN_TO_HEAD] * 3, 1])
    rough = [_fit(fine, template, start) for pose in poses for start in (pose, pose @ shrink)]
    return _fit(fine, template, max(rough, key=lambda alignment: alignment.correlation).to_scan, MANY_POINTS)


def _shrunk(image: Image, spacing: float) -> Image:
    grid = covering_grid(image.grid.corners, PATIENT_AXES * spacing)
    values = resample_image(finite(image.array[0]), image.grid, grid)
    return Image((values - values.min())[None], grid)


def _evened(image: Image) -> Image:
    """From 0 to 1, with most of the bias field and the glare of fat taken out."""
    values, width = image.array[0], (EVENING_MM / image.grid.spacing).round().astype(int)

    def blurred(array: np.ndarray) -> np.ndarray:
        return ndimage.uniform_filter(ndimage.uniform_filter(array, width, mode="constant"), width, mode="constant")

    # Weighting each voxel by its own brightness gives the level of tissue, whatever the share of air around it.
    level = blurred(values**2) / (blurred(values) + 1e-20)
    return Image(np.minimum(values / np.maximum(1.25 * level, 0.4 * values.mean() + 1e-20), 1)[None], image.grid)


def _compared(template: np.ndarray) -> np.ndarray:
    return template > 0.1 * template.max()


def _search(scan: Image, template: Image, scale: float) -> list[np.ndarray]:
    """The likeliest poses. For each turn, Fourier transforms give the masked correlation at every shift."""
    side = int(1.1 * max(template.grid.shape))
    shape = [fft.next_fast_len(length + side // 2, real=True) for length in np.maximum(scan.grid.shape, side)]
    spectra = fft.rfftn(np.stack([scan.array[0], scan.array[0] ** 2]), shape)
    middle, found = template.grid.corners.mean(0), []
    cube = Grid((side,) * 3, scan.grid.affine)
    for angles in TURNS:
        pose = np.eye(4)
        pose[:3, :3] = scale * Rotation.from_euler("xyz", angles, degrees=True).as_matrix()
        pose[:3, 3] = cube.corners.mean(0) - pose[:3, :3] @ middle
        to_template = np.linalg.solve(pose @ template.grid.affine, cube.affine)
        turned = ndimage.affine_transform(template.array[0], to_template, output_shape=cube.shape, order=1)
        mask = _compared(turned)
        pattern = (turned - turned[mask].mean()) * mask
        of_pattern, of_mask = fft.rfftn(np.stack([pattern / np.linalg.norm(pattern), mask], dtype="f4"), shape).conj()
        product, total, squares = fft.irfftn(np.stack([spectra[0] * of_pattern, *(spectra * of_mask)]), shape)
        # The floor keeps empty air, whose variance is rounding noise, from matching.
        scores = product / np.sqrt(np.maximum(squares - total**2 / mask.sum(), 0.005 * mask.sum()))
        shift = np.array(np.unravel_index(scores.argmax(), scores.shape))
        shift -= np.array(shape) * (shift + side // 2 >= np.array(shape))
        pose[:3, 3] += cube.affine[:3, :3] @ shift
        found.append((float(scores.max()), pose))
    return [pose for _, pose in sorted(found, key=lambda pair: -pair[0])[:POSES_PER_SCALE]]


def _fit(scan: Image, template: Image, pose: np.ndarray, count: int = FEW_POINTS) -> Alignment:
    """Gauss-Newton steps on the twelve affine terms, with a smooth gain that takes up the scanner's bias field."""
    voxels = np.argwhere(_compared(template.array[0]))
    voxels = voxels[:: len(voxels) // count + 1]
    wanted, points = template.array[0][tuple(voxels.T)], template.grid.to_world(voxels)
    middle, radius = points.mean(0), np.ptp(points, axis=0).max() / 2
    terms = np.column_stack([(points - middle) / radius, np.ones(len(points))])
    smooth = np.column_stack([a * b for a, b in itertools.combinations_with_replacement(terms.T, 2)])
    layers, to_index = [scan.array[0], *np.gradient(scan.array[0])], np.linalg.inv(scan.grid.affine)
    for _ in range(STEPS):
        places = transform(to_index @ pose, points).T
        values, *slopes = (ndimage.map_coordinates(layer, places, order=1) for layer in layers)
        design = np.column_stack([values[:, None] * smooth, terms[:, 3]])
        weights = _least_squares(design, wanted)
        gain, error = smooth @ weights[:-1], wanted - design @ weights
        pulls = gain[:, None] * (np.column_stack(slopes) @ to_index[:3, :3])
        moves = (pulls[:, :, None] * terms[:, None]).reshape(len(points), 12)
        step = _least_squares(np.column_stack([moves, design]), error)[:12].reshape(3, 4)
        moved = np.abs(step).max()
        step *= LARGEST_STEP_MM / max(moved, LARGEST_STEP_MM)
        pose = pose.copy()
        pose[:3, :3] += step[:, :3] / radius
        pose[:3, 3] += step[:, 3] - step[:, :3] @ middle / radius
        if moved < SETTLED_MM:
            break
    scales = np.linalg.svd(pose[:3, :3], compute_uv=False)
    possible = SCALES[0] < scales[2] and scales[0] < min(SCALES[1], 1.4 * scales[2]) and gain.mean() > 0
    return Alignment(pose, float(np.sqrt(max(1 - error.var() / wanted.var(), 0))) if possible else 0.0)


def _least_squares(design: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    return np.linalg.lstsq(design.T @ design, design.T @ wanted, rcond=1e-10)[0]
