"""Finding, adding, exporting and removing models. The panel imports this."""

import hashlib
import os
import shutil
import tempfile
import zipfile
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from msumlp.errors import MsumlpError
from msumlp.files import PathLike, home_folder, replacing, safe_name
from msumlp.models.card import CARD_FILE, WEIGHTS_FILE, ModelCard, read_card

BUNDLED = Path(__file__).parent / "bundled"
MODEL_FILES = (CARD_FILE, WEIGHTS_FILE)
MAX_MODEL_BYTES = 4 * 2**30


@dataclass(frozen=True)
class Model:
    """A model folder and its card."""

    folder: Path
    card: ModelCard

    @property
    def bundled(self) -> bool:
        return self.folder.parent == BUNDLED


def installed_folder() -> Path:
    return home_folder() / "models"


def model_folders() -> dict[str, Path]:
    cards = [*sorted(installed_folder().glob(f"[!.]*/{CARD_FILE}")), *sorted(BUNDLED.glob(f"*/{CARD_FILE}"))]
    return dict(sorted({card.parent.name: card.parent for card in cards}.items()))


def list_models() -> tuple[dict[str, Model], list[str]]:
    """The models that open, by name, and a message for each that does not."""
    models, problems = {}, []
    for name, folder in model_folders().items():
        try:
            models[name] = open_model(folder)
        except MsumlpError as error:
            problems.append(str(error))
    return models, problems


def open_model(folder: Path) -> Model:
    card = read_card(folder)
    if not (folder / WEIGHTS_FILE).is_file():
        raise MsumlpError(f"{folder} has no {WEIGHTS_FILE}. Weights in other formats, pickles too, are never loaded.")
    return Model(folder, card)


def load_model(model: PathLike | Model) -> Model:
    """Open a model by its bundled or installed name, its folder or its zip.

    Example:
        >>> load_model("hippocampus-mri").card.labels[0].name
        'anterior'
    """
    if isinstance(model, Model):
        return model
    path, known = Path(model), model_folders()
    if isinstance(model, str) and model in known:
        if (path / CARD_FILE).is_file() and not path.samefile(known[model]):
            raise MsumlpError(f"'{model}' is both a model's name and a folder here. Write ./{model} for the folder.")
        return open_model(known[model])
    if path.is_dir():
        return open_model(path.absolute())
    if path.is_file():
        unpacked = home_folder() / "cache" / "zips" / sha256(path)[:24]
        return open_model(unpacked) if unpacked.is_dir() else _place(path, unpacked)
    raise MsumlpError(f"There is no model called '{model}', and no such folder or zip. Models: {', '.join(known)}.")


def sha256(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as stream:
        while block := stream.read(2**20):
            digest.update(block)
    return digest.hexdigest()


def install_model(source: Path, name: str | None = None) -> Model:
    """Copy a model folder or zip among the installed models, once its weights are known to load."""
    from msumlp.models.weights import load_network

    installed_folder().mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=installed_folder()) as staging:
        staged = _place(source, Path(staging) / "model")
        load_network(staged.card, staged.folder)
        name = safe_name(name or staged.card.name)
        if name.casefold() in map(str.casefold, model_folders()):
            raise MsumlpError(f"A model called '{name}' is already there. Remove it, or give this one another name.")
        return open_model(staged.folder.rename(installed_folder() / name))


def _place(source: Path, target: Path) -> Model:
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=target.parent) as staging:
        draft = Path(staging) / "model"
        draft.mkdir()
        if source.is_dir():
            open_model(source)
            for name in MODEL_FILES:
                shutil.copyfile(source / name, draft / name)
        else:
            _unzip(source, draft)
        try:
            open_model(draft)
        except MsumlpError as error:
            raise MsumlpError(str(error).replace(str(draft), str(source))) from error
        if not target.exists():  # another process may have unpacked the same zip meanwhile
            draft.rename(target)
    return open_model(target)


def _unzip(path: Path, folder: Path) -> None:
    try:
        with zipfile.ZipFile(path) as archive:
            members = {PurePosixPath(info.filename.replace("\\", "/")): info for info in archive.infolist()}
            if any(member.is_absolute() or ".." in member.parts for member in members):
                raise MsumlpError(f"{path} is refused: it has paths that lead out of its own folder.")
            cards = [member for member in members if member.name == CARD_FILE]
            if len(cards) != 1:
                raise MsumlpError(f"{path} should hold one {CARD_FILE}, and holds {len(cards)}.")
            for member in members.keys() & {cards[0].with_name(name) for name in MODEL_FILES}:
                if members[member].file_size > MAX_MODEL_BYTES:
                    raise MsumlpError(f"{path} unpacks to more than the limit of {MAX_MODEL_BYTES >> 30} GB.")
                with archive.open(members[member]) as packed, (folder / member.name).open("wb") as unpacked:
                    shutil.copyfileobj(packed, unpacked)
    except (zipfile.BadZipFile, zipfile.zlib.error, RuntimeError) as error:  # type: ignore[attr-defined]
        raise MsumlpError(f"{path} is cut short or is not a model's zip: {error}.") from error


def export_model(model: Model, path: Path) -> str:
    """Write the model as one zip, without checkpoints or reports, and return the zip's SHA-256."""
    if path.suffix.lower() != ".zip":
        raise MsumlpError(f"{path} should end in .zip.")
    with replacing(path) as draft, zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as zipped:
        for name in MODEL_FILES:
            zipped.write(model.folder / name, name)
    return sha256(path)


def remove_model(name: str) -> None:
    folder = model_folders().get(name)
    if folder is None or folder.parent == BUNDLED:
        raise MsumlpError(f"'{name}' is not a model that was added, so it cannot be removed.")
    shutil.rmtree(folder.rename(folder.with_name(f".removed-{os.getpid()}")))
