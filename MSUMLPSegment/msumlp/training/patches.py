"""Drawing turned, scaled and warped patches from cached cases, on the training device."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from msumlp.models.card import ModelCard
from msumlp.training.cache import CachedCase
from msumlp.training.intensity import vary_intensity
from msumlp.training.recipe import Regimen

STRETCH = 0.12
WARP_SHARE = 0.03  # of the patch's side
SLICE_DISTANCES = (0.5, 2)  # about as far as inference keeps a stack's own slices
SPLICE_KNOTS = 3  # along each axis, of the random field that picks the parts
SEAM_STEEPNESS = 8
OVERHANG = 0.08  # how far a patch may reach past where inference would put it


class PatchSampler:
    """A patch depends only on the seed and its own number, so ranks and resumed runs draw what one long run would."""

    def __init__(self, cases: list[CachedCase], card: ModelCard, regimen: Regimen, device: str, seed: int) -> None:
        self.cases, self.card, self.regimen, self.seed = cases, card, regimen, seed
        self.device = device if device.startswith("cuda") else "cpu"  # MPS cannot sample in 3D
        self.patch = np.array(card.network.patch)
        # Thick slices are never blended into each other: only the axes from `first` on are transformed.
        self.first = int(card.input.keep_slices or self.patch[0] == 1)
        self.spacing = np.array(card.input.spacing or (1, 1, 1))[self.first :]
        axes = [torch.arange(n, device=self.device) - (n - 1) / 2 for n in card.network.patch[self.first :]]
        self.offsets = torch.stack(torch.meshgrid(axes, indexing="ij"), -1)

    def batch(self, numbers: range) -> tuple[Tensor, Tensor]:
        images, classes = zip(*map(self.draw, numbers), strict=True)
        return torch.stack(images), torch.stack(classes)

    def draw(self, number: int) -> tuple[Tensor, Tensor]:
        rng = np.random.default_rng([self.seed, 0, number])
        epoch, place = divmod(number, len(self.cases))
        case = self.cases[np.random.default_rng([self.seed, 1, epoch]).permutation(len(self.cases))[place]]
        patch, target = self._varied(case, rng)
        if rng.random() >= self.regimen.augmentation.splice:
            return patch, target
        other, other_target = self._varied(self.cases[rng.integers(len(self.cases))], rng)
        knots = self._tensor(rng.normal(0, SEAM_STEEPNESS, (1, 1, *np.minimum(self.patch, SPLICE_KNOTS))))
        share = F.interpolate(knots, target.shape, mode="trilinear", align_corners=True)[0, 0].sigmoid()
        # Along a seam each voxel takes either label by chance, which on average blends them as the images are blended.
        return patch.lerp(other, share), other_target.where(self._tensor(rng.random(target.shape)) < share, target)

    def _varied(self, case: CachedCase, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        image, classes = case.open()
        slices = self._varied_slices(image.shape[1], rng)
        shape = np.array([len(slices), *image.shape[2:]])
        if case.locations and rng.random() < self.regimen.foreground_share:
            centre = rng.choice(case.locations[rng.integers(len(case.locations))]) * (shape / image.shape[1:])
            centre = centre + rng.uniform(-0.2, 0.2, 3) * (self.patch - 1)
        else:
            centre = rng.uniform(-0.5, shape - 0.5)
        centre = self._kept_inside(centre, shape, rng.uniform(-OVERHANG, OVERHANG, 3) * (self.patch - 1))
        outside = case.darkest if rng.random() < self.regimen.augmentation.dark_outside else 0.0
        patch, target = self._cut(image, classes, slices, centre, self._transformed_offsets(rng), outside)
        flips = [axis + 1 for axis in self.card.mirror_axes if rng.random() < 0.5]
        patch, target = patch.flip(flips), target.flip(flips)
        return vary_intensity(patch, self.regimen.augmentation, rng, self.card.input), target[0]

    def plain(self, case: CachedCase) -> tuple[Tensor, Tensor]:
        """The patch around a case's labels, as it is."""
        image, classes = case.open()
        shape = np.array(image.shape[1:])
        centre = np.median(np.concatenate(case.locations), axis=0) if case.locations else shape / 2
        centre = self._kept_inside(centre, shape, np.zeros(3))
        patch, target = self._cut(image, classes, np.arange(shape[0]), centre, self.offsets)
        return patch, target[0]

    def _varied_slices(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """The case's slices that make up the stack to cut from."""
        chance = self.regimen.augmentation.slice_distance
        if not (chance and self.card.input.keep_slices and rng.random() < chance):
            return np.arange(count)
        wanted = max(round(count / np.exp(rng.uniform(*np.log(SLICE_DISTANCES)))), 1)
        return ((np.arange(wanted) + rng.random()) * count / wanted).astype(int)

    def _kept_inside(self, centre: np.ndarray, shape: np.ndarray, overhang: np.ndarray) -> np.ndarray:
        half, room = (self.patch - 1) / 2, shape - self.patch
        corner = np.where(room > 0, np.clip(centre - half, 0, np.maximum(room, 0)), room / 2)
        return np.floor(corner + overhang + 0.5) + half

    def _transformed_offsets(self, rng: np.random.Generator) -> Tensor:
        from scipy.spatial.transform import Rotation

        augmentation, dimensions = self.regimen.augmentation, 3 - self.first
        angles = rng.uniform(-1, 1, 3) * augmentation.rotation_degrees * (rng.random() < augmentation.rotation)
        angles[0] += 90 * rng.integers(4) * augmentation.quarter_turns
        angles[1:] *= dimensions == 3
        matrix = Rotation.from_euler("xyz", angles, degrees=True).as_matrix()[self.first :, self.first :]
        if rng.random() < augmentation.scaling:
            matrix = matrix * np.exp(rng.uniform(*np.log(augmentation.scale_range)))
        if rng.random() < augmentation.stretch:
            matrix = matrix * np.exp(rng.uniform(-STRETCH, STRETCH, dimensions))
        offsets = self.offsets @ self._tensor((matrix * self.spacing / self.spacing[:, None]).T)
        if rng.random() < augmentation.warp:
            knots = rng.normal(0, WARP_SHARE, (1, dimensions, *[4] * dimensions))
            mode = "bicubic" if dimensions == 2 else "trilinear"
            field = F.interpolate(self._tensor(knots), offsets.shape[:-1], mode=mode, align_corners=True)
            offsets += field[0].movedim(0, -1) * self._tensor(self.patch[self.first :])
        return offsets

    def _cut(
        self,
        image: np.ndarray,
        classes: np.ndarray,
        slices: np.ndarray,
        centre: np.ndarray,
        offsets: Tensor,
        outside: float = 0.0,
    ) -> tuple[Tensor, Tensor]:
        points = offsets + self._tensor(centre[self.first :])
        finer = self._tensor(np.divide(classes.shape, image.shape)[1 + self.first :])
        top = round(centre[0] - (self.patch[0] - 1) / 2)
        slices, before = slices[max(top, 0) : top + self.patch[0]], max(-top, 0)
        target = self._sample(classes, (points + 0.5) * finer - 0.5, slices, before, "nearest")
        return self._sample(image, points, slices, before, "bilinear", outside) + outside, target.long()

    def _sample(
        self, volume: np.ndarray, points: Tensor, slices: np.ndarray, before: int, mode: str, less: float = 0.0
    ) -> Tensor:
        """Reads only the part of `volume` that `points` touch. Gives its values `less` a number, and 0 outside it.

        Where slices are kept, the patch has `before` empty ones and then `slices`.
        """
        shape, columns = np.array(volume.shape[1 + self.first :]), points.flatten(0, -2).T.contiguous()
        low = np.clip(np.floor(columns.amin(1).cpu().numpy()), 0, shape - 1).astype(int)
        high = np.clip(np.floor(columns.amax(1).cpu().numpy()) + 2, low + 1, shape).astype(int)
        box: tuple[slice | np.ndarray, ...] = (slice(None), *[slices] * self.first, *map(slice, low, high))
        part = torch.from_numpy(np.array(volume[box])).to(self.device).float()
        part, scale = part - less, 2 / (high - low)
        grid = (points * self._tensor(scale) + self._tensor((0.5 - low) * scale - 1)).flip(-1)[None]
        if not self.first:
            return F.grid_sample(part[None], grid, mode, align_corners=False)[0]
        part = F.pad(part, (0, 0, 0, 0, before, int(self.patch[0]) - before - part.shape[1]))
        return F.grid_sample(part.flatten(0, 1)[None], grid, mode, align_corners=False).view(
            -1, *self.card.network.patch
        )

    def _tensor(self, values: np.ndarray) -> Tensor:
        return torch.tensor(np.ascontiguousarray(values), dtype=torch.float32, device=self.device)
