from contextlib import closing

import pytest

from realissim.errors import UserError
from realissim.rig.backend import import_mujoco
from realissim.rig.renderer import Renderer
from realissim.rig.scenarios import stage


@pytest.fixture(scope="session")
def mujoco():
    try:
        return import_mujoco()
    except UserError as error:
        pytest.skip(str(error))


@pytest.fixture(scope="session")
def opengl(mujoco):
    try:
        with closing(Renderer(stage("push").world)):
            pass
    except UserError as error:
        pytest.skip(str(error))
