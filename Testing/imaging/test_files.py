import gzip

import nibabel
import numpy as np
import PIL.Image
import pytest
import SimpleITK as sitk

import samples
from msumlp.errors import MsumlpError
from msumlp.imaging.image import LabelMap
from msumlp.imaging.itk import grid_of
from msumlp.imaging.masks import read_segments
from msumlp.imaging.read import read_scan
from msumlp.imaging.segment_algebra import flattened
from msumlp.imaging.write import write_labels
from msumlp.labels import Code, Label


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("ending", [".nii.gz", ".nrrd", ".mha", ".seg.nrrd"])
def test_labels_come_back_from_any_format_on_any_grid(tmp_path, ending, seed):
    rng = np.random.default_rng(seed)
    on = samples.grid((4, 5, 6), rng.uniform(0.4, 6, 3), rng.uniform(-180, 180, 3), shear=0.3 * (seed % 2))
    on = on.reordered(*samples.STORAGE_ORDERS[rng.integers(48)])
    scan = read_scan(samples.save(tmp_path / "Müller 肺 data" / "scan.nrrd", rng.normal(size=on.shape), on))
    labels = [Label(7, "Leber ä", (1, 2, 3), type=Code("SCT", "10200004", "Liver")), Label(850, "b", (200, 9, 9))]
    array, path = rng.choice([0, 7, 850], on.shape).astype(np.uint16), scan.files[0].with_name(f"out{ending}")
    write_labels(path, [LabelMap(array, on, labels)], scan, "model")
    assert read_scan(path).grid.matches(on)
    back = flattened(read_segments(path, on, labels * (ending != ".seg.nrrd")), on)
    assert (back.array == array).all() and back.labels == labels


@pytest.mark.parametrize(("qform", "sform"), [(0, 0), (1, 0), (0, 1), (0, 2), (1, 1), (1, 2), (2, 1)])
def test_nifti_geometry_is_the_one_that_itk_and_so_slicer_takes(tmp_path, qform, sform):
    file = nibabel.Nifti1Image(np.zeros((6, 5, 4), np.int16), None)
    file.header.set_qform(samples.grid((4, 5, 6), (3, 2, 1), (10, 0, 0)).ijk_to_ras, qform)
    file.header.set_sform(samples.grid((4, 5, 6), (1, 1, 1), (0, 20, 0), (1, 2, 3)).ijk_to_ras, sform)
    file.to_filename(tmp_path / "a.nii")
    assert read_scan(tmp_path / "a.nii").grid.matches(grid_of(sitk.ReadImage(tmp_path / "a.nii")))


def test_directions_that_are_a_little_off_are_read_without_a_word(tmp_path, capfd):
    on = samples.grid((4, 5, 6), (3, 2, 1), (10, 20, 30), shear=1e-4)
    assert read_scan(samples.save(tmp_path / "a.nii.gz", np.zeros(on.shape), on)).grid.matches(on)
    assert capfd.readouterr() == ("", "")


def test_an_sform_without_the_spacing_is_read_and_written_back_as_it_was(data, tmp_path):
    path = data / "acdc/val/patient090/patient090_frame04.nii.gz"
    scan = read_scan(path)
    assert scan.grid.matches(grid_of(sitk.ReadImage(path))) and scan.grid.spacing[0] == 10
    write_labels(tmp_path / "out.nii.gz", [LabelMap(np.zeros(scan.grid.shape, np.uint8), scan.grid, [])], scan, None)
    assert (nibabel.load(tmp_path / "out.nii.gz").affine == nibabel.load(path).affine).all()
    assert grid_of(sitk.ReadImage(tmp_path / "out.nii.gz")).matches(scan.grid)


def test_every_real_file_is_read_as_itk_reads_it(data):
    paths = [path for path in (data / "formats").iterdir() if path.suffix != ".zip"]
    assert len(paths) >= 11
    for path in paths:
        scan, theirs = read_scan(path), sitk.ReadImage(path)
        assert scan.grid.matches(grid_of(theirs)) or not scan.grid.calibrated, path
        expected = sitk.GetArrayFromImage(theirs).reshape(*scan.grid.shape, -1)[..., 0]
        assert ((scan.frames[0].array[0] > 0) == (expected > 0)).all(), path


def test_a_dpi_is_not_a_calibration(tmp_path):
    for name in ("a.jpg", "a.tif"):
        on = read_scan(samples.save_picture(tmp_path / name, np.eye(8, dtype=np.uint8), dpi=(300, 300))).grid
        assert not on.calibrated and on.matches(grid_of(sitk.ReadImage(tmp_path / name)))  # where Slicer puts clicks


def test_sixteen_bit_colour_keeps_its_low_bits(tmp_path):
    array = np.random.default_rng(0).integers(0, 200, (5, 7, 3)).astype(np.uint16)
    sitk.WriteImage(sitk.GetImageFromArray(array, isVector=True), tmp_path / "deep.png")
    assert (read_scan(tmp_path / "deep.png").frames[0].array[:, 0] == np.moveaxis(array, -1, 0)).all()


def test_a_tiffs_pages_are_slices(tmp_path):
    pages = [PIL.Image.fromarray(np.full((4, 5), n, np.uint8)) for n in range(3)]
    pages[0].save(tmp_path / "a.tif", save_all=True, append_images=pages[1:])
    assert read_scan(tmp_path / "a.tif").frames[0].array[0, :, 0, 0].tolist() == [0, 1, 2]


def test_an_absurd_header_is_refused_against_the_limit(tmp_path):
    header = nibabel.Nifti1Header()
    header.set_data_shape((30000, 30000, 30000))
    header["vox_offset"] = 352
    (tmp_path / "a.nii.gz").write_bytes(gzip.compress(header.binaryblock + bytes(8)))
    (tmp_path / "a.nrrd").write_text(
        "NRRD0004\ntype: short\ndimension: 3\nsizes: 90000 90000 9000\nencoding: raw\nendian: little\n\n"
    )
    (tmp_path / "a.mha").write_text(
        "NDims = 3\nDimSize = 90000 90000 9000\nElementType = MET_SHORT\nElementDataFile = LOCAL\n"
    )
    picture = bytearray(samples.save_picture(tmp_path / "a.bmp", np.eye(4, dtype=np.uint8)).read_bytes())
    picture[18:26] = (90000).to_bytes(4, "little") * 2
    (tmp_path / "a.bmp").write_bytes(picture)
    for path in tmp_path.iterdir():
        with pytest.raises(MsumlpError, match=rf"{path.name}.*limit"):
            read_scan(path)


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz", "a.nrrd", "a.mha", "a.png"])
def test_a_file_that_is_cut_short_is_refused_by_name(tmp_path, name):
    array = np.random.default_rng(0).integers(0, 255, (1, 60, 60)).astype(np.uint8)
    path = (
        samples.save_picture(tmp_path / name, array[0])
        if name == "a.png"
        else samples.save(tmp_path / name, array, samples.grid(array.shape))
    )
    path.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(MsumlpError, match=f"{name} cannot be read"):
        read_scan(path)


@pytest.mark.parametrize(("mirror", "noted"), [(1, False), (-1, True)])
def test_a_qform_and_an_sform_that_disagree_on_the_sides_are_noted(tmp_path, mirror, noted):
    file = nibabel.Nifti1Image(np.zeros((6, 5, 4), np.int16), None)
    file.header.set_qform(np.diag([mirror, 1, 1, 1]), 1)
    file.header.set_sform(samples.grid((4, 5, 6), degrees=(10, 5, 170)).ijk_to_ras, 4)
    file.to_filename(tmp_path / "a.nii")
    assert any("left and right" in note for note in read_scan(tmp_path / "a.nii").notes) == noted


@pytest.mark.parametrize("ending", [".mha", ".nrrd", ".nii.gz"])
def test_an_ending_in_capitals_is_read(tmp_path, ending):
    on = samples.grid((4, 5, 6))
    path = samples.save(tmp_path / f"a{ending}", np.ones(on.shape), on).rename(tmp_path / f"B{ending.upper()}")
    assert read_scan(path).grid.matches(on)


def test_a_nifti_ending_in_mixed_case_is_not_called_damage(tmp_path):
    path = samples.save(tmp_path / "a.nii", np.ones((4, 5, 6)), samples.grid((4, 5, 6))).rename(tmp_path / "b.Nii")
    with pytest.raises(MsumlpError, match="Rename it in lower case"):
        read_scan(path)
