import os

import numpy as np

import msumlp
import samples
from msumlp.imaging.image import cropped_segment
from msumlp.inference.folder import note_review
from msumlp.inference.folder_inputs import scans_in
from msumlp.inference.scans import read_input, read_result
from msumlp.inference.segmenter import Options
from msumlp.labels import default_label
from samples import SCAN_GRID as ON
from samples import array_in, rows_in


def test_a_folder_run_reports_a_bad_file_goes_on_and_resumes(run, scan, bright_model, tmp_path):
    (scan.parent / "broken.nii.gz").write_text("no")
    samples.save(scan.parent / "sub" / "=cmd.nrrd", samples.ball_scan(ON, 12)[0].array, ON)
    samples.save(scan.parent / "scan_gt.nii.gz", samples.ball_scan(ON)[1], ON)
    (scan.parent / "=1+1.nii.gz").write_bytes(scan.read_bytes())
    command = ("segment", scan.parent, "-m", bright_model, "-o", out := tmp_path / "out")
    status, said, error = run(*command)
    assert status == 1 and "3 segmented" in said and "broken.nii.gz" in error
    rows = rows_in(out)
    assert {row["case"] for row in rows} == {"scan.nii.gz", "sub/=cmd.nrrd", "'=1+1.nii.gz", "broken.nii.gz"}
    assert (doubts := [float(row["doubt"] or 0) for row in rows]) == sorted(doubts, reverse=True)
    (scan.parent / "broken.nii.gz").write_bytes(scan.read_bytes())
    status, said, _ = run(*command)
    assert status == 0 and "1 segmented, 3 already done" in said and len(rows_in(out)) == 4
    assert "must be a folder other than the input" in run(*command[:-1], scan.parent)[2]


def test_a_folder_rerun_redoes_stale_results_but_never_corrected_ones(run, scan, bright_model, tmp_path):
    other = samples.save(scan.with_name("other.nii.gz"), samples.ball_scan(ON)[0].array, ON)
    command = ("segment", scan.parent, "-m", bright_model, "-o", out := tmp_path / "out")
    run(*command)
    corrected = samples.save(out / scan.name, np.ones(ON.shape, np.uint8), ON).read_bytes()
    assert "2 already done" in run(*command)[1]
    for path in (scan, other):
        samples.save(path, samples.ball_scan(ON, 12)[0].array, ON)
    assert "was edited" in run(*command)[2] and (out / scan.name).read_bytes() == corrected
    assert (array_in(out / other.name) == samples.ball_scan(ON, 12)[1]).all()


def test_ranks_share_a_folder(run, scan, bright_model, tmp_path, monkeypatch):
    for name in "abc":
        scan.with_name(f"{name}.nii.gz").write_bytes(scan.read_bytes())
    monkeypatch.setenv("WORLD_SIZE", "2")
    for rank in "01":
        monkeypatch.setenv("RANK", rank)
        assert "2 segmented" in run("segment", scan.parent, "-m", bright_model, "-o", tmp_path / "out")[1]
    assert len(rows_in(tmp_path / "out")) == 4


def test_a_folder_may_mix_files_and_series_and_a_resampled_one_is_noted(run, scan, bright_model, tmp_path):
    for z in (0, 2, 4, 8, 10):
        samples.dicom_slice(scan.parent / "series" / f"{z}", 100 * np.eye(20), (0, 0, z))
    samples.save(scan.parent / "labels" / scan.name, samples.ball_scan(ON)[1], ON)
    assert "2 segmented" in run("segment", scan.parent, "-m", bright_model, "-o", tmp_path / "out")[1]
    assert {row["case"]: "uneven" in row["note"] for row in rows_in(tmp_path / "out")} == {
        "scan.nii.gz": False,
        "series.nii.gz": True,
    }


def test_a_review_outlives_a_rerun_with_other_settings(run, scan, bright_model, tmp_path):
    command, card = (
        ("segment", scan.parent, "-m", bright_model, "-o", tmp_path / "out"),
        msumlp.load_model(bright_model).card,
    )
    run(*command)
    fixed = cropped_segment(card.labels[0], samples.ball_scan(ON, 5)[1], ON)
    note_review(card, scans_in(scan.parent), tmp_path / "out", scan.name, [fixed])
    reviewed = rows_in(tmp_path / "out")
    assert (
        run(*command, "--mirror")[0] == 0
        and rows_in(tmp_path / "out") == reviewed
        and "Corrected" in reviewed[0]["note"]
    )


def test_a_second_input_folder_never_takes_the_firsts_results(run, scan, bright_model, tmp_path):
    out = tmp_path / "out"
    run("segment", scan.parent, "-m", bright_model, "-o", out)
    first = (out / scan.name).read_bytes()
    for name in (scan.name, "new.nii.gz"):
        samples.save(tmp_path / "site b" / name, samples.ball_scan(ON, 12)[0].array, ON)
    status, _, error = run("segment", tmp_path / "site b", "-m", bright_model, "-o", out)
    assert status == 1 and "is the result of" in error and (out / scan.name).read_bytes() == first
    assert {row["case"] for row in rows_in(out) if row["size"]} == {scan.name, "new.nii.gz"}
    assert "1 already done" in run("segment", scan.parent.rename(tmp_path / "moved"), "-m", bright_model, "-o", out)[1]


def test_no_scan_vanishes_and_no_result_becomes_one(run, scan, bright_model, tmp_path):
    samples.save(tmp_path / "elsewhere/a.nii", samples.ball_scan(ON)[0].array, ON)
    for name, target in (("linked", tmp_path / "elsewhere"), ("ring", scan.parent), ("up", tmp_path)):
        (scan.parent / name).symlink_to(target)
    (scan.parent / "series").mkdir()
    for name in ("series/1.dcm", "old.hdr", "archive.zip"):
        (scan.parent / name).write_text("no")
    for output in (scan.parent / "one", scan.parent / "two", tmp_path):
        _, said, error = run("segment", scan.parent, "-m", bright_model, "-o", output)
        assert "2 segmented, 0 already done, 3 failed" in said and "old.hdr" in error and "Unexpected" not in error


def test_another_scan_of_the_same_name_size_and_time_is_not_taken_for_done(run, bright_model, tmp_path):
    def unpack(folder, radius):
        os.utime(samples.save(tmp_path / folder / "a.nii", samples.ball_scan(ON, radius)[0].array, ON), (10**9, 10**9))
        return run("segment", tmp_path / folder, "-m", bright_model, "-o", tmp_path / "out")

    unpack("first", 9)
    assert "is the result of" in unpack("second", 12)[2]
    assert "1 segmented" in unpack("first", 12)[1]
    assert (array_in(tmp_path / "out/a.nii") == samples.ball_scan(ON, 12)[1]).all()


def test_a_users_own_table_is_not_overwritten(run, scan, bright_model, tmp_path):
    (tmp_path / "volumes.csv").write_text("mine")
    assert "would be overwritten" in run("segment", scan.parent, "-m", bright_model, "-o", tmp_path)[2]
    assert (tmp_path / "volumes.csv").read_text() == "mine"


def test_files_that_cannot_be_read_are_named(run, scan, bright_model, tmp_path):
    command = ("segment", scan.parent, "-m", bright_model, "-o", tmp_path / "out")
    for name in ("b.nii (1).gz", "c.webp"):
        scan.with_name(name).write_bytes(scan.read_bytes())
    _, said, error = run(*command)
    assert "1 segmented, 0 already done, 2 failed" in said and error.count("none of the endings") == 2
    samples.dicom_slice(scan.with_name("IM0001"), np.eye(20))
    assert "DICOM files, such as IM0001" in run(*command)[2]


def test_a_folder_per_case_gives_the_model_its_channels_by_name(run, tmp_path):
    model, (image, ball) = samples.threshold_model(tmp_path / "m", ("t2", "t1")), samples.ball_scan(ON)
    for name, array in {"T1": image.array, "t2": samples.lumpy(ON).array, "seg": ball}.items():
        samples.save(tmp_path / "set/p1" / f"{name}.nii", array, ON)
    assert (
        "1 segmented, 0 already done, 0 failed"
        in run("segment", tmp_path / "set", "-m", model, "-o", tmp_path / "o")[1]
    )
    assert (array_in(tmp_path / "o/p1/t2.nii") == ball).all() and msumlp.evaluate(tmp_path / "set", model).dice == 1


def test_a_segment_that_a_review_added_keeps_its_name(run, scan, bright_model, tmp_path):
    run("segment", scan.parent, "-m", bright_model, "-o", out := tmp_path / "out")
    card = msumlp.load_model(bright_model).card
    labels = [card.labels[0], default_label(2, 1, "cyst")]
    fixed = [cropped_segment(x, samples.ball_scan(ON, radius)[1], ON) for x, radius in zip(labels, (9, 4), strict=True)]
    note_review(card, scans_in(scan.parent), out, scan.name, fixed)
    (outcome,) = msumlp.segment_folder(scan.parent, bright_model, out)
    reopened = read_result(out / scan.name, read_input([scan], card.input), card, Options(), outcome.labels)
    assert [segment.label for segment in reopened] == labels and reopened[1].mask.sum() == fixed[1].mask.sum()
