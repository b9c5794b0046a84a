from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    """The acceptance data beside the checkout."""
    if not (SHARED / "cases").is_dir():
        pytest.skip("no acceptance data in ../shared")
    return SHARED
