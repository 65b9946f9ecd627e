"""Choosing how to train, from the data, the device and the time allowed."""

from collections import Counter
from dataclasses import asdict, dataclass, replace

import numpy as np

from msumlp.datasets.facts import CaseFacts
from msumlp.datasets.survey import Survey
from msumlp.errors import MsumlpError
from msumlp.imaging.channel_files import channel_names, in_order
from msumlp.inference.layout import SLICE_TOLERANCE
from msumlp.labels import Label, name_key
from msumlp.models.card import About, Channel, Cleanup, ExpectedScan, InputSpec, ModelCard, NetworkSpec, Window
from msumlp.networks.registry import network_kind
from msumlp.records import from_json
from msumlp.training import label_rules
from msumlp.training.recipe import Augmentation, Recipe, Regimen
from msumlp.training.sizing import Geometry, Size, size_acc_unet, size_ms_umlp, triple

MODALITY_WORDS = {"ct": "CT", "mr": "MR", "mri": "MR", "t1": "MR", "t2": "MR", "flair": "MR", "us": "US", "pet": "PT"}
FINE_TUNING_RATE = 1e-3


@dataclass(frozen=True)
class Capacity:
    """In voxels of the smallest MS-UMLP."""

    run: float
    step: float
    ranks: int = 1


@dataclass(frozen=True)
class Plan:
    card: ModelCard
    regimen: Regimen

    def describe(self) -> list[str]:
        card, spec, regimen = self.card, self.card.input, self.regimen
        unit = "pixels" if spec.in_pixels else "mm"
        options = ", ".join(f"{name} {value}" for name, value in card.network.options.items() if name != "strides")
        return [
            f"Network: {network_kind(card.network.name).title} ({options})",
            f"Patch: {' x '.join(map(str, card.network.patch))}, batch {regimen.batch}",
            f"Spacing: {' x '.join(map(str, spec.spacing))} {unit}"
            if spec.spacing
            else "Pictures are scaled to the patch",
            f"Orientation: {spec.orientation}; mirrored axes: {', '.join(map(str, card.mirror_axes)) or 'none'}",
            "Normalisation: "
            + ", ".join(f"{c.name} {'fixed window' if c.window else 'z-score'}" for c in spec.channels),
            f"Optimiser: {regimen.optimizer} at {regimen.learning_rate:g}, {regimen.decay} decay",
            f"Augmentation: turns up to {regimen.augmentation.rotation_degrees:g} degrees, scaling, intensity",
            f"Clean-up: {len(card.cleanup)} rules on stray islands" if card.cleanup else "Clean-up: none",
            "Labels: " + ", ".join(f"{label.value} {label.name}" for label in card.labels),
        ]


def make_plan(
    survey: Survey,
    cases: list[CaseFacts],
    labels: list[Label],
    recipe: Recipe,
    capacity: Capacity,
    start: ModelCard | None,
) -> Plan:
    """Plan from the training `cases` alone. A starting model keeps its network and patch."""
    flat, in_pixels = cases[0].grid.is_flat, not all(facts.grid.calibrated for facts in cases)
    network = start.network.name if start else recipe.network or ("acc-unet" if flat else "ms-umlp")
    if start and recipe.network not in (None, network):
        raise MsumlpError(f"'{start.name}' is a {network} model, and fine-tuning keeps its network.")
    planar = network_kind(network).dimensions == 2
    if start and flat and start.network.patch[0] > 1:
        raise MsumlpError(f"'{start.name}' is a model of volumes, so it cannot be fine-tuned on single pictures.")
    stack = _geometry(cases, "stack", in_pixels)
    kept = _kept_input(start, labels, stack, in_pixels) if start else None
    orientation = recipe.orientation or (
        kept.orientation if kept else "stack" if planar or flat or stack.thick else "anatomical"
    )
    view = "anatomical" if orientation == "anatomical" else "stack"
    geometry = _geometry(cases, view, in_pixels)
    scattered = np.median([len(facts.foreground.island_shares) for facts in cases if facts.foreground] or [0]) >= 2
    whole = planar and in_pixels and not scattered
    size = _size(geometry, recipe, capacity, planar, whole, start, kept)
    modality = recipe.modality or _modality(survey, cases) or (start.expects.modality if start and kept else None)
    channels, colour = _channels(survey, cases, modality)
    if kept and [bool(c.window) for c in kept.channels] == [bool(c.window) for c in channels]:
        channels = [replace(new, window=old.window) for new, old in zip(channels, kept.channels, strict=True)]
    mirror = label_rules.mirror_axes(cases, survey.classes, labels, view)
    if orientation == "free":
        mirror = [0, 1, 2][flat:]
    cleanup = label_rules.cleanup_rules(cases, survey.classes, labels)
    try:
        card = ModelCard(
            name=recipe.name or "model",
            network=NetworkSpec(network, size.patch, size.options),
            input=InputSpec(channels, orientation, size.spacing, view == "stack", colour, in_pixels),
            labels=labels,
            expects=_expected_scan(cases, view, modality, recipe, in_pixels),
            sites=recipe.sites,
            mirror_axes=mirror if recipe.mirror_axes is None else recipe.mirror_axes,
            cleanup=cleanup if recipe.cleanup is None else recipe.cleanup,
            cycle=recipe.cycle,
            clicks=recipe.clicks,
            about=recipe.about or _about(survey, labels, start),
        )
    except ValueError as error:
        raise MsumlpError(f"The plan is not possible: {error}.") from error
    card = replace(card, expects=replace(card.expects, compact_ml=_compact_ml(card, cases, geometry)))
    small = not planar and size.spacing and (geometry.extent <= 1.2 * np.multiply(size.patch, size.spacing)).all()
    if small or (flat and size.spacing is None):
        card = replace(card, always_mirrored=card.mirror_axes[-1:])  # one more tile costs little
    augmentation = _augmentation(card, flat, len(cases), capacity.run)
    regimen = asdict(Regimen(size.batch * capacity.ranks, augmentation)) | (
        {"learning_rate": FINE_TUNING_RATE} if start else {}
    )
    regimen |= {"optimizer": "adamw"} if planar else {}  # Muon doubles MS-UMLP's pace, but slows ACC-UNet
    regimen |= {**recipe.regimen, "augmentation": asdict(augmentation) | recipe.augmentation}
    return Plan(card, from_json(Regimen, regimen, "The recipe"))


def _geometry(cases: list[CaseFacts], view: str, in_pixels: bool) -> Geometry:
    grids = [facts.uprights[view] for facts in cases]
    spacings = np.array([np.ones(3) if in_pixels else grid.spacing for grid in grids])
    boxes = [
        np.ptp(g.to_index(f.foreground_corners), axis=0) if f.foreground_corners is not None else np.full(3, np.nan)
        for g, f in zip(grids, cases, strict=True)
    ]
    extent = np.percentile(spacings * [grid.shape for grid in grids], 75, axis=0)
    return Geometry(np.median(spacings, axis=0), extent, np.nanpercentile(spacings * boxes, 90, axis=0))


def _kept_input(start: ModelCard, labels: list[Label], geometry: Geometry, in_pixels: bool) -> InputSpec | None:
    """The starting model's spacing and orientation, if the new scans show its anatomy at its scale."""
    spec, expects, known = start.input, start.expects, {name_key(label.name) for label in start.labels}
    shared = [name_key(label.name) in known for label in labels]
    if not any(shared) or spec.in_pixels != in_pixels:
        return None
    if expects.smallest_mm and expects.largest_mm and spec.spacing:
        size_fits = min(expects.smallest_mm[1:]) / 2 < geometry.extent[1:].max() < 2 * max(expects.largest_mm[1:])
        if not size_fits or (spec.keep_slices and spec.spacing[0] > SLICE_TOLERANCE * geometry.spacing[0]):
            return None
    # A model that knows no directions would mirror added labels into each other.
    return replace(spec, orientation="stack") if spec.orientation == "free" and not all(shared) else spec


def _size(
    geometry: Geometry,
    recipe: Recipe,
    capacity: Capacity,
    planar: bool,
    whole: bool,
    start: ModelCard | None,
    kept: InputSpec | None,
) -> Size:
    patch = start.network.patch if start else recipe.patch
    spacing = recipe.spacing or (kept.spacing if kept else None)
    if planar:
        size = size_acc_unet(
            geometry, capacity.run, capacity.step, kept.spacing is None if kept else whole, spacing, patch
        )
    else:
        if start and not spacing:
            spacing = triple(np.maximum(geometry.spacing, geometry.anatomy / start.network.patch / 1.3))
        size = size_ms_umlp(geometry, capacity.run, capacity.step, spacing, patch)
    return replace(size, options=start.network.options if start else size.options | recipe.network_options)


def _modality(survey: Survey, cases: list[CaseFacts]) -> str | None:
    declared = MODALITY_WORDS.get(next(iter(survey.dataset.description.channels), "").lower())
    return declared or Counter(facts.modality for facts in cases).most_common(1)[0][0]


def _channels(survey: Survey, cases: list[CaseFacts], modality: str | None) -> tuple[list[Channel], bool]:
    if np.mean([facts.colour for facts in cases]) > 0.8:
        return [Channel("red"), Channel("green"), Channel("blue")], True
    channels = []
    for number, name in enumerate(_names_of_channels(cases[0], survey.dataset.description.channels)):
        values, window = np.concatenate([facts.intensities[number] for facts in cases]), None
        low, high = np.percentile(values, [0.5, 99.5]).tolist()
        if (name.upper() == "CT" or (number == 0 and modality == "CT")) and high > low:
            values = values.clip(low, high)
            window = Window(low, high, float(values.mean()), float(values.std()))
        channels.append(Channel(name, window))
    return channels, False


def _names_of_channels(facts: CaseFacts, declared: list[str]) -> list[str]:
    """In the order that they are learnt in, since a scan's files are later matched to these names."""
    count, files = 1 if facts.colour else len(facts.intensities), facts.case.images
    if len(declared) == count:
        named_files = in_order(files, declared)
        return [declared[named_files.index(path)] for path in files] if named_files else declared
    names = channel_names(files)
    if len(set(names)) == count and all(name.strip("0123456789") for name in names):
        return names
    return [f"channel {number + 1}" for number in range(count)] if count > 1 else ["image"]


def _expected_scan(
    cases: list[CaseFacts], view: str, modality: str | None, recipe: Recipe, in_pixels: bool
) -> ExpectedScan:
    if in_pixels:
        return ExpectedScan(modality)
    extents = np.array([facts.uprights[view].extent for facts in cases])
    return ExpectedScan(modality, triple(extents.min(0)), triple(extents.max(0)), recipe.roi_mm)


def _compact_ml(card: ModelCard, cases: list[CaseFacts], geometry: Geometry) -> float | None:
    """Set if every case is one piece with all labels, which a patch can hold though it cannot hold the scan."""
    if card.input.in_pixels or not card.input.spacing or card.network.patch[0] == 1:
        return None
    patch_mm = np.multiply(card.network.patch, card.input.spacing)[1:]
    fits = (geometry.anatomy[1:] < 0.85 * patch_mm).all() and (geometry.extent[1:] > 1.3 * patch_mm).any()
    one_piece = Cleanup([label.value for label in card.labels], 1) in card.cleanup
    if not (fits and one_piece and all(len(facts.structures) == len(card.labels) for facts in cases)):
        return None
    return round(min(f.foreground.voxels * f.grid.voxel_size for f in cases if f.foreground) / 1000, 1)


def _about(survey: Survey, labels: list[Label], start: ModelCard | None) -> About:
    """A fine-tuned model stays bound by its starting model's licence."""
    description = survey.dataset.description
    before = start.about if start else About(licence="")
    licences = dict.fromkeys(filter(None, [description.licence, before.licence]))
    return About(
        purpose=f"Segments {', '.join(label.name for label in labels)}.",
        credit="; ".join(dict.fromkeys(filter(None, [description.credit, before.credit]))),
        licence="; ".join(licences) or About().licence,
    )


def _augmentation(card: ModelCard, flat: bool, cases: int, budget: float) -> Augmentation:
    """The more often a run will see each case, the more it has to vary it."""
    looks = budget / np.prod(card.network.patch) / cases
    chance = 0.4 if looks < 100 and not flat else 0.8
    any_way_up = card.input.orientation == "free" or (card.input.colour and len(card.mirror_axes) == 2)
    return Augmentation(
        rotation=1 if any_way_up else chance,
        rotation_degrees=180 if any_way_up else 15,
        scaling=chance,
        scale_range=(0.7, 1.4) if flat else (0.85, 1.18),
        stretch=chance / 2,
        slice_distance=chance / 2 if card.input.keep_slices and not flat else 0,
        dark_outside=0.5 if flat and not card.input.colour else 0,
        warp=0.3 if looks >= 100 else 0,
    )
