"""Telling the user's own work from ours.

A segment's baseline is its mask without the user's decisions; wherever the two differ, a voxel is pinned. Baselines are
attributes of the node, so the scene saves them. A tag on the segment names the current one, so undo brings back the
earlier one with the earlier mask.
"""

import base64
import hashlib
import json
import math
import zlib
from typing import Any

import numpy as np

from msumlp.imaging.grid import Grid
from msumlp.imaging.image import Segment
from msumlp.imaging.segment_algebra import combined
from msumlp.labels import Label
from MSUMLPSegmentLib.scene import segments

UNDO_STEPS = 10
BASELINE_TAG = "MSUMLP.Baseline"
ORIGINAL = "MSUMLP.Original"
RECENT = "MSUMLP.RecentBaselines"
WATCHED = "MSUMLP.Watched"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _packed(mask: np.ndarray) -> str:
    return base64.b64encode(zlib.compress(np.packbits(mask).tobytes(), 1)).decode()


def set_baseline(node: Any, id: str, baseline: Segment) -> None:
    """`baseline` is in the node's own coordinates."""
    text = json.dumps([baseline.grid.shape, baseline.grid.affine.tolist(), _packed(baseline.mask)])
    node.SetAttribute(f"{BASELINE_TAG}.{_digest(text)}", text)
    stored = node.GetSegmentation().GetSegment(id)
    # Those that undo can reach stay. One step may change several segments.
    recent = [segments.tag(stored, BASELINE_TAG), *(node.GetAttribute(RECENT) or "").split()][: 4 * UNDO_STEPS]
    node.SetAttribute(RECENT, " ".join(recent))
    stored.SetTag(BASELINE_TAG, _digest(text))


def forget_old_baselines(node: Any) -> None:
    current = [segments.tag(node.GetSegmentation().GetSegment(id), BASELINE_TAG) for id in segments.ids_of(node)]
    kept = {f"{BASELINE_TAG}.{key}" for key in (*current, *(node.GetAttribute(RECENT) or "").split())}
    for name in node.GetAttributeNames():
        if name.startswith(f"{BASELINE_TAG}.") and name not in kept:
            node.RemoveAttribute(name)


def _baseline(node: Any, id: str, label: Label) -> Segment | None:
    text = node.GetAttribute(f"{BASELINE_TAG}.{segments.tag(node.GetSegmentation().GetSegment(id), BASELINE_TAG)}")
    if not text:
        return None
    shape, affine, bits = json.loads(text)
    mask = np.unpackbits(np.frombuffer(zlib.decompress(base64.b64decode(bits)), np.uint8), count=math.prod(shape))
    return Segment(label, mask.reshape(shape).view(bool), Grid(tuple(shape), np.array(affine)))


def pinned(node: Any, id: str, segment: Segment) -> Segment:
    """A segment without a baseline was added by the user, so all of it is theirs."""
    baseline = _baseline(node, id, segment.label)
    if baseline is None or not baseline.mask.any():
        return segment
    return combined(segment, baseline, np.logical_xor) if segment.mask.any() else baseline


def watch(node: Any) -> None:
    """Take a segmentation from elsewhere as it is now, so that only later edits count as the user's own.

    Hardening a transform moves the reference grid with the masks. The baselines then follow or, if the grid was bent,
    are taken anew.
    """
    noted, now = node.GetAttribute(WATCHED), segments.reference_grid(node)
    shape, affine = json.loads(noted or "[null, null]")
    before = Grid(tuple(shape), np.array(affine)) if shape else None
    unmoved = not (before and now) or before.resized(now.shape).matches(now)
    if noted and unmoved and bool(before) == bool(now):
        return
    node.SetAttribute(WATCHED, json.dumps([now.shape, now.affine.tolist()] if now else [None, None]))
    for id, label in segments.labels_of(node).items() if not (noted and unmoved) else ():
        if not (before and now and before.shape == now.shape):
            set_baseline(node, id, segments.read_own(node, id, label))
        elif baseline := _baseline(node, id, label):
            set_baseline(node, id, segments.seen_from(baseline, now.affine @ np.linalg.inv(before.affine)))


def content_of(node: Any) -> str:
    parts = []
    for id, label in segments.labels_of(node).items():
        segment = segments.read_own(node, id, label)
        place = (segment.grid.affine.round(2) + 0.0).tolist() if segment.mask.any() else None
        parts.append([label, segment.mask.shape, place, zlib.crc32(np.packbits(segment.mask).tobytes())])
    return _digest(str(parts))


def mark_as_ours(node: Any) -> None:
    node.SetAttribute(ORIGINAL, content_of(node))
    node.RemoveAttribute(WATCHED)
    watch(node)
    forget_old_baselines(node)


def holds_users_work(node: Any) -> bool:
    """Any change since we filled it counts: voxels, names, colours, codes, added or removed segments."""
    return bool(segments.ids_of(node)) and node.GetAttribute(ORIGINAL) != content_of(node)
