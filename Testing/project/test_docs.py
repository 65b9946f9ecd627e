"""Every command that the manual shows is run, with its training cut to two steps."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import samples
from msumlp.imaging.phantom import heart_phantom

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


@pytest.fixture
def desk(tmp_path, monkeypatch):
    """The files that the manual's examples name."""

    monkeypatch.chdir(tmp_path)
    image, drawn = heart_phantom()
    samples.save(tmp_path / "heart.nii.gz", image.array, image.grid)
    for k, pixels in enumerate(image.array[0]):
        samples.dicom_slice(tmp_path / "series" / f"{k}", pixels, (0, 0, 10 * k), PixelSpacing=[1.5, 1.5])
    samples.save_picture(tmp_path / "picture.png", image.array[0, 3].clip(0, 255).astype(np.uint8))
    (tmp_path / "head.nii.gz").symlink_to(samples.head_file())
    samples.markups(tmp_path / "roi.mrk.json", [], "ROI", center=[26, 23, -11], size=[38, 54, 42])
    samples.markups(
        tmp_path / "points.mrk.json", [("myocardium", image.grid.to_world(np.argwhere(drawn.array == 1)[500]))]
    )
    samples.ball_dataset(tmp_path / "my-cases", 3)
    samples.save(tmp_path / "new-scans/a.nii.gz", (new := samples.two_balls(9)[0]).array, new.grid)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "sh")], ids=lambda page: page.name)
def test_the_commands_run(page, desk, run):
    for line in "".join(blocks(page, "sh")).splitlines():
        program, *words = shlex.split(line, comments=True)
        words += ["--steps", "2"] * ("train" in words)
        if program == "msumlp":
            status, _, error = run(*words)
            assert status == 0, f"{line}: {error}"
        elif program == "torchrun":
            on_loopback = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "PET_LOCAL_ADDR": "127.0.0.1"}
            subprocess.run([Path(sys.executable).with_name(program), *words], check=True, env=on_loopback, timeout=200)
        else:
            assert program == "make"  # `make test` is what runs this
            subprocess.run([program, "--dry-run", *words], cwd=ROOT, check=True)


def test_the_python_example_runs(desk):
    (example,) = blocks(ROOT / "docs/reference.md", "python")
    exec(example.replace("minutes=10", "steps=2"), {})
    assert Path("python-results/a.nii.gz").is_file() and Path("report/report.html").is_file()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_make_targets_exist(page):
    for target in re.findall(r"\]\(([^)#]+)[^)]*\)", page.read_text()):
        assert (page.parent / target).exists(), target
    for target in re.findall(r"`make ([a-z-]+)", page.read_text()):
        assert f"\n{target}:" in (ROOT / "Makefile").read_text(), target
