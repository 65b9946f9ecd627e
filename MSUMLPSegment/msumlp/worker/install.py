"""Installing the worker's packages into a folder of their own.

pip first resolves, without installing, against what this Python has. Only what is lacking is then put into a draft
folder, which takes the real one's place once torch is known to work from it. So no package of Slicer's can change,
and an interrupted install leaves nothing half done.
"""

import json
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

from msumlp import __version__
from msumlp.errors import MsumlpError
from msumlp.worker import messages
from msumlp.worker.requirements import OTHER_PACKAGES_MB, PACKAGES, torch_build
from msumlp.worker.session import Session

TORCH_TRIAL = "import torch; assert torch.__version__ >= '2.2'; torch.ones(2).numpy()"
DRAFT_PREFIX = "partial-"


def inspect(session: Session, request: messages.Inspect) -> messages.Environment:
    versions = {"msumlp": __version__, "worker Python": platform.python_version(), "system": platform.platform()}
    missing = [module for module in PACKAGES if not find_spec(module)]
    for name in ["numpy", *(PACKAGES[module].partition(">")[0] for module in PACKAGES if module not in missing)]:
        versions[name] = next((found.version for found in metadata.distributions(name=name)), "unknown")
    if "torch" not in missing:
        return messages.Environment(versions, missing, "", OTHER_PACKAGES_MB)
    build = torch_build()
    return messages.Environment(versions, missing, build.name, build.download_mb + OTHER_PACKAGES_MB)


def install(session: Session, request: messages.Install) -> messages.Done:
    """`request.folder` must be an earlier install's, or not exist yet. This process must not have it on its path."""
    folder = Path(request.folder)
    folder.parent.mkdir(parents=True, exist_ok=True)
    for leftover in folder.parent.glob(f"{DRAFT_PREFIX}{folder.name}-*"):
        shutil.rmtree(leftover, ignore_errors=True)
    with tempfile.TemporaryDirectory(
        prefix=f"{DRAFT_PREFIX}{folder.name}-", dir=folder.parent, ignore_cleanup_errors=True
    ) as name:
        work, draft = Path(name), Path(name) / "packages"
        draft.mkdir()

        def run(stage: str, done: float, *arguments: str, must_work: bool = True) -> bool:
            return _run(session, stage, done, arguments, work, must_work)

        pip = ("-m", "pip", "install", "--disable-pip-version-check", "--no-input", "--only-binary=:all:")
        sources = ["--no-index", "--find-links", request.wheels] if request.wheels else []
        wanted = [[requirement for module, requirement in PACKAGES.items() if module != "torch"]]
        if not run("Looking for torch", 0, "-c", TORCH_TRIAL, must_work=False):
            build = torch_build()
            sources += ["--extra-index-url", build.index] if build.index and not request.wheels else []
            wanted[0] += build.requirements
            if find_spec("torch"):  # pip would take the broken one for good
                wanted.append(["--ignore-installed", "--no-deps", build.requirements[0]])
        lacking: dict[str, str] = {}
        for requirements in wanted:
            run(
                "Choosing packages",
                0.02,
                *pip,
                *sources,
                "--dry-run",
                "--report",
                str(work / "report.json"),
                *requirements,
            )
            report = json.loads((work / "report.json").read_bytes())
            lacking |= {item["metadata"]["name"]: item["metadata"]["version"] for item in report["install"]}
        if lacking:
            exact = [f"{name}=={version}" for name, version in lacking.items()]
            run("Installing", 0.4, *pip, *sources, "--no-deps", "--no-compile", "--target", str(draft), *exact)
        trial = f"import sys; sys.path.insert(0, sys.argv[1]); {TORCH_TRIAL}; import safetensors.torch, nibabel"
        run("Trying the packages", 0.9, "-c", trial, str(draft))
        if folder.exists():
            folder.rename(work / "replaced")
        draft.rename(folder)
    return messages.Done(", ".join(f"{name} {version}" for name, version in lacking.items()))


def _run(session: Session, stage: str, done: float, arguments: tuple[str, ...], work: Path, must_work: bool) -> bool:
    # pip's own temporary files go into `work` too, so that a cancelled download leaves nothing behind.
    environment = (
        os.environ | dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(work)) | {"PYTHONUNBUFFERED": "1", "PIP_USER": "0"}
    )
    log, lines = work / "log.txt", [""]
    with log.open("wb") as output:
        process = subprocess.Popen(
            [sys.executable, *arguments], stdout=output, stderr=output, env=environment, start_new_session=True
        )
        try:
            while process.returncode is None:
                session.progress(f"{stage}: {lines[-1].strip()[:70]}".removesuffix(": "), done)
                with suppress(subprocess.TimeoutExpired):
                    process.wait(0.2)
                lines = log.read_text(errors="replace").strip().splitlines() or [""]
        finally:
            if process.returncode is None:
                _kill_with_children(process)
    if process.returncode and must_work:
        reason = next((line for line in reversed(lines) if "error" in line.lower()), lines[-1])
        raise MsumlpError(f"{stage} failed: {reason} Check the network and the disk space, or install offline.")
    return not process.returncode


def _kill_with_children(process: "subprocess.Popen[bytes]") -> None:
    """Slicer's Python is a launcher, and killing only that would leave pip running."""
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(process.pid)], capture_output=True, check=False)
    else:
        os.killpg(process.pid, 9)
    process.wait()
