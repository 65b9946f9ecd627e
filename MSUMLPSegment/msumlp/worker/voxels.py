"""Voxels between the panel and the worker: uncompressed files in a private folder, each deleted when it is read."""

import uuid
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from msumlp.imaging.grid import Grid
from msumlp.imaging.image import Image, Segment
from msumlp.labels import Label


@dataclass(frozen=True)
class GridRef:
    shape: list[int]
    affine: list[float]
    calibrated: bool

    @classmethod
    def of(cls, grid: Grid) -> "GridRef":
        return cls(list(map(int, grid.shape)), grid.affine.ravel().tolist(), grid.calibrated)

    def grid(self) -> Grid:
        return Grid(tuple(self.shape), np.reshape(self.affine, (4, 4)), self.calibrated)


@dataclass(frozen=True)
class ImageRef:
    file: str
    grid: GridRef
    modality: str | None
    colour: bool


@dataclass(frozen=True)
class SegmentRef:
    file: str
    grid: GridRef
    label: Label


@dataclass(frozen=True)
class Exchange:
    folder: Path

    def put_image(self, image: Image) -> ImageRef:
        return ImageRef(self._put(image.array), GridRef.of(image.grid), image.modality, image.colour)

    def take_image(self, ref: ImageRef) -> Image:
        return Image(self._take(ref.file), ref.grid.grid(), ref.modality, ref.colour)

    def put_segments(self, segments: list[Segment]) -> list[SegmentRef]:
        return [SegmentRef(self._put(s.mask), GridRef.of(s.grid), s.label) for s in segments]

    def take_segments(self, refs: list[SegmentRef]) -> list[Segment]:
        return [Segment(ref.label, self._take(ref.file), ref.grid.grid()) for ref in refs]

    def clear(self) -> None:
        """For what a failed or cancelled job did not read."""
        for path in self.folder.glob("*.npy"):
            path.unlink(missing_ok=True)

    def _put(self, array: np.ndarray) -> str:
        name = f"{uuid.uuid4().hex}.npy"
        with (self.folder / name).open("wb") as file:
            np.lib.format.write_array_header_1_0(
                file, np.lib.format.header_data_from_array_1_0(array := np.ascontiguousarray(array))
            )
            file.write(array.data)  # unlike np.save, this reports a full disk as one
        return name

    def _take(self, name: str) -> np.ndarray:
        array = np.load(self.folder / name)
        (self.folder / name).unlink()
        return array
