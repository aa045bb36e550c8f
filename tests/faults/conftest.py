import shutil
from contextlib import chdir

import pytest
from faults.jobs import make_project


@pytest.fixture(scope="session")
def _project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("faults").resolve() / "project"
    folder.mkdir()
    with chdir(folder):
        make_project()
    return folder, shutil.copytree(folder, folder.with_name("pristine"))


@pytest.fixture
def afresh(_project):
    """A function that puts the project back as it was made, and returns its folder, which is the current one."""
    folder, pristine = _project

    def restore():
        for entry in folder.iterdir():
            shutil.rmtree(entry) if entry.is_dir() else entry.unlink()
        return shutil.copytree(pristine, folder, dirs_exist_ok=True)

    with chdir(folder):
        yield restore
