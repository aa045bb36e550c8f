import pytest

from bnm.io import ReadOptions, read_dataset


@pytest.fixture
def save(tmp_path):
    """Write text or bytes under a name in a fresh folder, and return the path."""

    def save(content, name="data.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def read(save):
    """Save a file and read it as a data set."""
    return lambda content, name="data.csv", **flags: read_dataset(save(content, name), ReadOptions(**flags))


@pytest.fixture
def values():
    """Each row's label as the user's value, or None."""
    return lambda labels: [labels.classes.tolist()[code] if code >= 0 else None for code in labels.codes]
