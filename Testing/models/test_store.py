import functools
import http.server
import json
import shutil
import threading
import zipfile

import pytest
import torch

from msumlp.errors import MsumlpError
from msumlp.models import store
from msumlp.models.sources import add_model


@pytest.fixture
def served(bright_model, tmp_path):
    shutil.copytree(bright_model, tmp_path / "site/owner/repo/resolve/main")
    checksum = store.export_model(store.load_model(bright_model), tmp_path / "site/model.zip")
    server = http.server.HTTPServer(
        ("127.0.0.1", 0), functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "site")
    )
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield f"http://127.0.0.1:{server.server_port}", checksum
    server.shutdown()


def installed():
    return sorted(path.name for path in store.installed_folder().glob("*"))


def test_a_model_is_added_exported_and_removed(run, bright_model, tmp_path):
    assert run("models", "add", bright_model)[0] == 0 and "already there" in run("models", "add", bright_model)[2]
    assert run("models", "export", "bright", tmp_path / "m.zip")[0] == run("models", "remove", "bright")[0] == 0
    assert installed() == [] and store.load_model(tmp_path / "m.zip").card == store.load_model(bright_model).card
    assert "cannot be removed" in run("models", "remove", "heart-mri")[2]


def test_a_model_comes_from_a_url_or_the_hub_with_its_checksum(served, bright_model, monkeypatch):
    site, checksum = served
    monkeypatch.setenv("HF_ENDPOINT", site)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    for source, given, cause in (
        (f"{site}/model.zip", "0" * 64, "checksum"),
        (f"{site}/model.zip", None, "not encrypted"),
        ("hf:owner/other", None, "404"),
    ):
        with pytest.raises(MsumlpError, match=cause):
            add_model(source, given)
    add_model(f"{site}/model.zip", checksum.upper())
    add_model("hf:owner/repo", store.sha256(bright_model / "weights.safetensors"), "hub")
    assert installed() == ["bright", "hub"]


def edit_card(folder, **fields):
    (folder / "model.json").write_text(json.dumps(json.loads((folder / "model.json").read_text()) | fields))


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (
            lambda m: (m / "weights.safetensors").write_bytes((m / "weights.safetensors").read_bytes()[:-99]),
            "cut short",
        ),
        (lambda m: torch.save({}, m / "weights.safetensors"), "Pickles are never loaded"),
        (lambda m: (m / "weights.safetensors").rename(m / "weights.pt"), "has no weights.safetensors"),
        (lambda m: edit_card(m, format_version=2), "format version 2"),
        (lambda m: edit_card(m, network={"name": "os.system", "patch": [8, 8, 8]}), "not one of ms-umlp"),
        (
            lambda m: edit_card(m, network={"name": "ms-umlp", "patch": [32] * 3, "options": {"base": 10**5}}),
            "the limit is",
        ),
        (
            lambda m: edit_card(m, labels=[{"value": n, "name": f"{n}", "color": [0, 0, 0]} for n in (1, 2)]),
            "does not fit",
        ),
    ],
)
def test_a_bad_model_is_refused_by_cause_and_installed_ones_are_untouched(bright_model, tmp_path, damage, cause):
    add_model(str(bright_model))
    damage(shutil.copytree(bright_model, tmp_path / "bad"))
    with pytest.raises(MsumlpError, match=cause):
        add_model(str(tmp_path / "bad"), name="bad")
    assert installed() == ["bright"]


def test_a_zip_may_have_a_top_folder_but_no_way_out(bright_model, tmp_path):
    with zipfile.ZipFile(tmp_path / "m.zip", "w") as archive:
        for name in store.MODEL_FILES:
            archive.write(bright_model / name, f"folder/{name}")
    assert store.load_model(tmp_path / "m.zip").card.name == "bright"
    with zipfile.ZipFile(tmp_path / "m.zip", "a") as archive:
        archive.writestr("../outside", "")
    with pytest.raises(MsumlpError, match="lead out"):
        add_model(str(tmp_path / "m.zip"))
    assert installed() == []


def test_a_broken_installed_model_does_not_hide_the_others(run):
    (store.installed_folder() / "broken").mkdir(parents=True)
    (store.installed_folder() / "broken" / "model.json").write_text("{")
    status, out, error = run("models")
    assert status == 0 and "heart-mri" in out and "broken" in error
