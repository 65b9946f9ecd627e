"""Small scans, models and datasets that tests draw for themselves."""

import csv
import itertools
import json
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import PIL.Image
import SimpleITK as sitk
from scipy import ndimage
from scipy.spatial.transform import Rotation

from msumlp.imaging.grid import Grid
from msumlp.imaging.image import Image, Scan
from msumlp.imaging.itk import to_itk, write_itk
from msumlp.imaging.nifti import write_nifti
from msumlp.inference.runtime import Runtime
from msumlp.inference.segmenter import Segmenter
from msumlp.labels import default_label
from msumlp.models.card import Channel, InputSpec, ModelCard, NetworkSpec

STORAGE_ORDERS = list(itertools.product(itertools.permutations(range(3)), itertools.product([False, True], repeat=3)))
TINY = {"base": 8, "strides": [[2, 2, 2], [2, 2, 2]], "blocks": 1}


def head_file():
    """The MNI152 template, found without importing nilearn, whose pandas does not load on numpy 1.26."""
    return Path(find_spec("nilearn").origin).parent / "datasets/data/mni_icbm152_t1_tal_nlin_sym_09a_converted.nii.gz"


def grid(shape, spacing=(1, 1, 1), degrees=(0, 0, 0), origin=(10, -20, 30), shear=0.0):
    steps = Rotation.from_euler("xyz", degrees, degrees=True).as_matrix() @ [[1, 0, 0], [0, 1, shear], [0, 0, 1]]
    return Grid.from_lps(shape, steps * spacing[::-1], np.array(origin, float))


SCAN_GRID = grid((20, 30, 30), (2, 2, 2))


def ball(on, centre, radius):
    """`centre` is in RAS."""
    return np.linalg.norm(on.to_world(np.moveaxis(np.indices(on.shape), 0, -1)) - centre, axis=-1) <= radius


def middle(on):
    return on.corners.mean(0)


def lumpy(on, seed=0):
    """An asymmetric phantom."""
    return Image(
        ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=on.shape), 2)[None].astype(np.float32), on
    )


def restored(array, order, flips):
    """Undoes `stored_as`."""
    return np.flip(array, tuple(np.flatnonzero(flips))).transpose(np.argsort(order))


def stored_as(image, order, flips):
    array = np.flip(image.array[0].transpose(order), tuple(np.flatnonzero(flips)))
    return Image(array[None], image.grid.reordered(order, flips))


def dice(a, b):
    return 2 * np.count_nonzero(np.logical_and(a, b)) / (np.count_nonzero(a) + np.count_nonzero(b))


def card(orientation="anatomical", spacing=(1, 1, 1), patch=(16, 16, 16), labels=1, channels=("image",), **fields):
    spec = InputSpec([Channel(name) for name in channels], orientation, spacing, orientation != "anatomical")
    names = [default_label(n + 1, n, name) for n, name in enumerate(["bright", *map(str, range(2, labels + 1))])]
    return ModelCard(
        **{"name": "test", "network": NetworkSpec("ms-umlp", patch, TINY), "input": spec, "labels": names} | fields
    )


class RuleRuntime(Runtime):
    """A stand-in network: `rule` gives the first label's logit from a (channels, *patch) tile."""

    def __init__(self, rule):
        self.rule, self.tiles = rule, 0

    def run(self, tiles):
        self.tiles += len(tiles)
        return np.stack([np.stack([np.zeros_like(tile[0]), self.rule(tile)]) for tile in tiles]).astype(np.float32)


def bright(level=1.5, **settings):
    return Segmenter(card(**settings), RuleRuntime(lambda tile: 10 * (tile[0] - level)))


def slope(**settings):
    """Its answer depends on direction, so a wrong turn or flip shows."""

    def rule(tile):
        return 20 * sum(weight * (np.roll(tile[0], 1, axis) - tile[0]) for axis, weight in enumerate((1, 2, 3)))

    return Segmenter(card(**settings), RuleRuntime(rule))


def threshold_model(folder, channels=("image",), **settings):
    """A real MS-UMLP whose weights are set so that it marks what is bright in its last channel, tile by tile."""
    import torch

    from msumlp.models.weights import save_model
    from msumlp.networks.registry import build_network

    described = card(
        **{"orientation": "stack", "spacing": (2, 2, 2), "patch": (32, 32, 32), "name": folder.name} | settings,
        channels=channels,
    )
    weights = {name: torch.zeros_like(tensor) for name, tensor in build_network(described).state_dict().items()}
    weights["stem.0.conv.weight"][0, -1, 1, 1, 1] = weights["stem.1.conv.weight"][0, 0, 1, 1, 1] = 1e-4
    # Inputs this small leave an instance norm dividing by its epsilon, so the level is the same in every tile.
    weights["stem.0.norm.weight"][0] = weights["stem.1.norm.weight"][0] = 1e-5**0.5 / 1e-4
    weights["heads.0.weight"][1, 0], weights["heads.0.bias"][1] = 8, -14
    save_model(folder, described, weights)
    return folder


def ball_scan(on, radius=9, centre=None, seed=0):
    """A noisy scan of a bright ball, and the ball."""
    mask = ball(on, middle(on) if centre is None else centre, radius)
    voxels = 100 + 200 * mask + np.random.default_rng(seed).normal(0, 4, on.shape)
    return Image(voxels[None].astype(np.int16), on), mask


def save(path, array, on):
    path.parent.mkdir(parents=True, exist_ok=True)
    frames = np.asarray(array).reshape(-1, *on.shape)
    frames = frames.view(np.uint8) if frames.dtype == bool else frames
    if path.name.endswith((".nii", ".nii.gz")):
        write_nifti(path, frames, on, Scan([]))
    else:
        write_itk(path, to_itk(frames, on))
    return path


def array_in(path):
    return sitk.GetArrayFromImage(sitk.ReadImage(path))


def rows_in(folder):
    return list(csv.DictReader((folder / "volumes.csv").read_text("utf-8-sig").splitlines()))


def save_picture(path, array, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    PIL.Image.fromarray(array).save(path, **options)
    return path


def two_balls(seed, values=(1, 2), shape=(16, 24, 24)):
    """A bright and a dark ball, at random places."""
    on, rng = grid(shape), np.random.default_rng(seed)
    first = middle(on) + rng.uniform(-1, 1, 3) * [5, 5, 2]
    second = 2 * middle(on) - first + [0, 7 * np.sign(middle(on)[1] - first[1]), 0]
    classes = np.select([ball(on, first, 4.5), ball(on, second, 3.5)], [1, 2])
    voxels = np.array([100, 200, 20])[classes] + rng.normal(0, 8, shape)
    return Image(voxels[None].astype(np.int16), on), np.array([0, *values], np.uint16)[classes]


def ball_dataset(folder, count=5, values=(1, 2), names=None, first_seed=0):
    for seed in range(first_seed, first_seed + count):
        image, labels = two_balls(seed, values)
        save(folder / "images" / f"case{seed}.nii.gz", image.array, image.grid)
        save(folder / "labels" / f"case{seed}.nii.gz", labels, image.grid)
    if names:
        (folder / "dataset.json").write_text(json.dumps({"labels": dict(zip(names, values, strict=True))}))
    return folder


def markups(path, points, kind="Fiducial", **fields):
    """`points` are (label, RAS position); the file has them in LPS, as Slicer saves them."""
    controls = [{"label": label, "position": (np.array(ras) * [-1, -1, 1]).tolist()} for label, ras in points]
    path.write_text(
        json.dumps({"markups": [{"type": kind, "coordinateSystem": "LPS", "controlPoints": controls, **fields}]})
    )
    return path


def dicom_slice(path, pixels, position=(0, 0, 0), **fields):
    import pydicom
    from pydicom.uid import ExplicitVRLittleEndian, MRImageStorage, generate_uid

    dataset = pydicom.Dataset()
    dataset.file_meta = pydicom.dataset.FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    known = {"SOPClassUID": MRImageStorage, "SOPInstanceUID": generate_uid(), "Modality": "MR", "PatientID": "P1"}
    known |= {
        "StudyInstanceUID": "1.2.3",
        "SeriesInstanceUID": "1.2.3.1",
        "SeriesNumber": 1,
        "FrameOfReferenceUID": "1.2.4",
    }
    if position is not None:
        known |= {
            "ImagePositionPatient": list(position),
            "ImageOrientationPatient": [1, 0, 0, 0, 1, 0],
            "PixelSpacing": [1, 2],
        }
    for name, value in (known | fields).items():
        setattr(dataset, name, value)
    dataset.set_pixel_data(np.asarray(pixels, np.uint16), "MONOCHROME2", 16, generate_instance_uid=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)
    return path
