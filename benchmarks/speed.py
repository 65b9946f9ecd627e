"""Times us and nnU-Net side by side. Run it on an idle machine."""

import argparse
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import msumlp
import networks
from msumlp.imaging.grid import Grid
from msumlp.imaging.nifti import write_nifti
from msumlp.imaging.read import read_scan
from msumlp.imaging.resample import resample_image
from msumlp.imaging.write import write_labels
from msumlp.inference.openvino_runtime import OpenVinoRuntime
from msumlp.inference.segmenter import open_segmenter
from timing import median_seconds, report, run, seconds, seconds_and_peak_gb

HERE = Path(__file__).parent
COMMAND = [sys.executable, "-m", "msumlp"]


class Benchmark:
    def __init__(self, data: Path, peer: Path, work: Path) -> None:
        self.data, self.peer, self.work = data, peer, work
        self.heart_scan = data / "acdc/val/patient090/patient090_frame04.nii.gz"
        self.environment = os.environ | {
            f"nnUNet_{name}": str(work / name) for name in ("raw", "preprocessed", "results")
        }

    def predict(self, dataset: int, scan: Path) -> list[object]:
        """nnU-Net's command as SlicerNNUnet gives it, with mirroring off."""
        if not (self.work / "results").exists():
            run([self.peer, HERE / "nnunet_peer.py", "models", self.data / "acdc/train"], self.environment)
        (folder := self.work / f"input-{dataset}").mkdir(exist_ok=True)
        shutil.copyfile(scan, folder / "scan_0000.nii.gz")
        options = ["-d", dataset, "-c", "3d_fullres", "-f", 0, "-npp", 1, "-nps", 1, "-device", "cpu", "--disable_tta"]
        return [self.peer.with_name("nnUNetv2_predict"), "-i", folder, "-o", self.work / f"output-{dataset}", *options]

    def heart(self) -> None:
        from host.driver import Driver

        theirs_command = self.predict(1, self.heart_scan)
        theirs = median_seconds(lambda: run(theirs_command, self.environment), 1)
        command = [*COMMAND, "segment", self.heart_scan, "-m", "heart-mri", "-o", self.work / "heart.nii.gz"]
        report("Heart, first command ever, which converts the model", seconds(lambda: run(command)), theirs, "nnU-Net")
        report("Heart, command to file", median_seconds(lambda: run(command)), theirs, "nnU-Net")
        report(
            "Heart, Python call, warm",
            median_seconds(lambda: msumlp.segment(self.heart_scan, "heart-mri")),
            theirs,
            "nnU-Net",
        )
        driver = Driver()
        driver.until(lambda: driver.bench.devices)
        scans = sorted(self.data.glob("acdc/val/*/*_frame[0-9][0-9].nii.gz"))
        clicks = {scan: seconds(lambda volume=driver.load(scan): driver.segment(volume, "heart-mri")) for scan in scans}  # noqa: B008
        report("Heart, click to segments, worker warm", clicks[self.heart_scan], theirs, "nnU-Net")
        report(f"  the slowest of {len(scans)} scans", max(clicks.values()))
        driver.close()

    def patch(self) -> None:
        against = {
            "ms-umlp": (
                "nnU-Net's network",
                float(run([self.peer, HERE / "nnunet_peer.py", "network", "cpu"]).split()[-1]),
            ),
            "acc-unet": ("literal", networks.literal_inference_seconds("acc-unet", "cpu")),
        }
        for name, (peer, theirs) in against.items():
            model, results = networks.untrained(name, self.work), []
            tile = networks.tiles_for(model.card).numpy()
            for exact in (False, True):
                runtime = OpenVinoRuntime(model, exact)
                ours = median_seconds(lambda runtime=runtime, tile=tile: runtime.run(tile), 5)
                report(f"{name} patch, {'float32' if exact else 'default'}", ours, theirs, peer)
                results.append(runtime.run(tile).argmax(1))
            print(f"  the two agree on {np.mean(results[0] == results[1]):.1%} of voxels, untrained")

    def training(self) -> None:
        networks.time_training("ms-umlp", "cpu", 1)
        networks.time_training("acc-unet", "cpu", 2)

    def ct(self) -> None:
        small, path = read_scan(self.data / "formats/abdomen_ct_3mm.nii.gz").frames[0], self.work / "ct.nii.gz"
        voxels = resample_image(small.array[0], small.grid, small.grid.resized((300, 512, 512))).astype(np.int16)
        write_nifti(path, voxels[None], Grid.from_lps(voxels.shape, np.diag([0.7, 0.7, 1.0]), np.zeros(3)))
        model, stages = networks.untrained("ms-umlp", self.work), {"Reading": time.perf_counter()}
        scan = read_scan(path)
        stages["Loading the model"] = time.perf_counter()
        result = open_segmenter(model).segment(
            scan.frames[0], progress=lambda stage, _: stages.setdefault(stage, time.perf_counter())
        )
        stages["Writing"] = time.perf_counter()
        write_labels(self.work / "ct-labels.nii.gz", [result.label_map], scan, None)
        spans = np.diff([*stages.values(), time.perf_counter()])
        print("CT stages:", ", ".join(f"{stage} {span:.1f} s" for stage, span in zip(stages, spans, strict=True)))
        ours, peak = seconds_and_peak_gb(
            [*COMMAND, "segment", path, "-m", model.folder, "-o", self.work / "ct-labels.nii.gz"]
        )
        for dataset, peer in ((2, "nnU-Net"), (3, "nnU-Net with its torch resampler")):
            theirs, their_peak = seconds_and_peak_gb(self.predict(dataset, path), self.environment)
            report(f"CT, peak {peak:.2f} GB against {their_peak:.2f} GB", ours, theirs, peer)

    def panel(self) -> None:
        print(run([sys.executable, HERE / "panel.py", self.data]), end="")
        report("msumlp --help", median_seconds(lambda: run([*COMMAND, "--help"])))

    def commands(self) -> None:
        shutil.unpack_archive(self.data / "formats/dicom_ct_tilt_uneven.zip", self.work / "dicom")
        report(
            "Reading a tilted, uneven CT series of 28 slices", median_seconds(lambda: read_scan(self.work / "dicom"), 1)
        )
        cine = self.heart_scan.with_name("patient090_4d.nii.gz")
        for work, arguments in {
            "Checking 140 heart volumes": ["check", self.data / "acdc/train"],
            "Evaluating 20 heart volumes, with a report": [
                "evaluate",
                self.data / "acdc/val",
                "-m",
                "heart-mri",
                "--report",
                self.work / "report",
            ],
            f"A cine of {len(read_scan(cine).frames)} frames": [
                "segment",
                cine,
                "-m",
                "heart-mri",
                "-o",
                self.work / "cine.nii.gz",
            ],
            "A folder of 129 breast pictures": [
                "segment",
                self.data / "busi/val",
                "-m",
                "breast-ultrasound",
                "-o",
                self.work / "busi",
            ],
        }.items():
            report(work, seconds(lambda arguments=arguments: run([*COMMAND, *arguments])))


def main() -> None:
    rows = ["heart", "panel", "commands", "patch", "ct", "training"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--peer", type=Path, required=True, help="a Python that has nnunetv2")
    parser.add_argument("--only", nargs="+", choices=rows, default=rows)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        os.environ["MSUMLP_HOME"] = work
        benchmark = Benchmark(arguments.data.resolve(), arguments.peer.absolute(), Path(work))
        for row in arguments.only:
            getattr(benchmark, row)()


if __name__ == "__main__":
    main()
