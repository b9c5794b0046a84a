import pytest
from recording import lab


@pytest.fixture(scope="session")
def lab_files(tmp_path_factory):
    """The made-up lab's scene file and bag."""
    return lab.write_lab(tmp_path_factory.mktemp("lab"))
