import pytest

import samples


@pytest.fixture
def scan(tmp_path):
    on = samples.SCAN_GRID
    return samples.save(tmp_path / "scans" / "scan.nii.gz", samples.ball_scan(on)[0].array, on)
