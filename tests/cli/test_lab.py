import os
import sys

import pytest

from explorer.cli import lab
from explorer.errors import InputError


def make_notebooks(folder):
    folder.mkdir(parents=True)
    for name in ("02_loading.ipynb", "01_tour.ipynb"):
        (folder / name).write_text("original")
    return folder


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    monkeypatch.setattr(lab, "_PACKAGE", tmp_path / "explorer")
    return make_notebooks(tmp_path / "notebooks")


@pytest.fixture
def jupyter_arguments(command, monkeypatch):
    def call(*arguments, user=1000):
        started = []
        monkeypatch.setattr(os, "geteuid", lambda: user)
        monkeypatch.setattr(os, "execv", lambda program, line: started.extend(line))
        assert command("lab", *arguments).status == 0
        assert started[:3] == [sys.executable, "-m", "jupyterlab"]
        return started[3:]

    return call


def test_a_checkout_opens_its_first_notebook_and_passes_arguments_on(checkout, jupyter_arguments):
    assert jupyter_arguments("--no-browser", "--port", "9000", "-y") == [
        f"--ServerApp.root_dir={checkout}",
        "--LabApp.default_url=/lab/tree/01_tour.ipynb",
        *("--no-browser", "--port", "9000", "-y"),
    ]


@pytest.mark.parametrize("arguments", [[], ["--allow-root"]])
def test_root_is_allowed_once(checkout, jupyter_arguments, arguments):
    assert jupyter_arguments(*arguments, user=0).count("--allow-root") == 1


@pytest.mark.parametrize("arguments", [["--notebook-dir=."], ["mine.ipynb"], ["--no-browser", "."]])
def test_a_place_that_the_user_names_replaces_ours(checkout, jupyter_arguments, arguments):
    assert jupyter_arguments(*arguments) == arguments


def test_an_installed_package_opens_copies_and_never_replaces_an_edit(tmp_path):
    package = make_notebooks(tmp_path / "site" / "explorer" / "notebooks").parent
    copies = lab.notebook_folder(package, tmp_path)
    assert copies == tmp_path / "npu-explorer-notebooks"
    (copies / "01_tour.ipynb").write_text("edited")
    (copies / "02_loading.ipynb").unlink()
    lab.notebook_folder(package, tmp_path)
    assert [path.read_text() for path in sorted(copies.iterdir())] == ["edited", "original"]


def test_a_place_that_cannot_take_the_copies_is_named(tmp_path):
    package = make_notebooks(tmp_path / "explorer" / "notebooks").parent
    (tmp_path / "npu-explorer-notebooks").write_text("a file")
    with pytest.raises(InputError, match="cannot copy the notebooks there"):
        lab.notebook_folder(package, tmp_path)
