import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import tomllib

from msumlp.worker.requirements import PACKAGES

ROOT = Path(__file__).parents[2]
# Stands in for Slicer's package: its macro installs exactly the files that it is given, at their relative paths.
SLICER_CONFIG = """
set(Slicer_USE_FILE ${CMAKE_CURRENT_LIST_DIR}/empty.cmake)
set(Slicer_EXTENSION_GENERATE_CONFIG ${Slicer_USE_FILE})
set(Slicer_EXTENSION_CPACK ${Slicer_USE_FILE})
set(Slicer_QTSCRIPTEDMODULES_LIB_DIR modules)
set(Slicer_INSTALL_QTSCRIPTEDMODULES_LIB_DIR modules)
macro(slicerMacroBuildScriptedModule)
  cmake_parse_arguments(MY "WITH_GENERIC_TESTS" "NAME" "SCRIPTS;RESOURCES" ${ARGN})
  foreach(file ${MY_SCRIPTS} ${MY_RESOURCES})
    get_filename_component(folder ${file} DIRECTORY)
    install(FILES ${file} DESTINATION modules/${folder})
  endforeach()
endmacro()
"""


def files_in(folder):
    return {p.relative_to(folder).as_posix() for p in folder.rglob("*") if p.is_file() and "__pycache__" not in p.parts}


def call(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
    return done.stdout


def test_cmake_packages_the_whole_module_and_the_recipes(tmp_path):
    (tmp_path / "SlicerConfig.cmake").write_text(SLICER_CONFIG)
    (tmp_path / "empty.cmake").touch()
    call("cmake", "-S", ROOT, "-B", tmp_path / "build", f"-DSlicer_DIR={tmp_path}")
    call("cmake", "--install", tmp_path / "build", "--prefix", tmp_path / "out")
    recipes = {f"msumlp/recipes/{path.name}" for path in ROOT.glob("training/*.json")}
    assert files_in(tmp_path / "out/modules") == files_in(ROOT / "MSUMLPSegment") - {"CMakeLists.txt"} | recipes


def test_the_extension_has_what_the_catalogue_needs():
    assert [path.name for path in ROOT.glob("MSUMLPSegment/*.py")] == ["MSUMLPSegment.py"]
    assert {"$schema", "category", "scm_url"} <= json.loads((ROOT / "Resources/MSUMLPSegment.json").read_text()).keys()
    pictures = [
        line.split("/raw/main/")[1].strip('")')
        for line in (ROOT / "CMakeLists.txt").read_text().splitlines()
        if "/raw/" in line
    ]
    assert len(pictures) == 2 and all((ROOT / name).is_file() for name in pictures)


def test_the_installer_and_pip_ask_for_the_same_packages():
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    assert set(declared) == {*PACKAGES.values(), "numpy>=1.26"}


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_install_outside_the_checkout_runs_the_demo(tmp_path, source):
    pip, target = (sys.executable, "-m", "pip"), tmp_path / "site"
    package = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        call(*pip, "wheel", "--no-deps", "--no-build-isolation", "--wheel-dir", tmp_path, ROOT)
        (package,) = tmp_path.glob("*.whl")
    call(*pip, "install", "--no-deps", "--no-build-isolation", "--target", target, package)
    there = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(target)}}
    assert "left ventricle" in call(sys.executable, target / "bin/msumlp", "demo", **there)
    assert str(target) in call(
        sys.executable, "-c", "from msumlp.training.recipe import *; print(recipe_files()['heart-mri'])", **there
    )
