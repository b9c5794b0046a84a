import importlib
import pkgutil

import pytest
import warp as wp

from realissim import correction, splatting

MODULES = [
    module.name
    for package in (correction, splatting)
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}.")
    if module.name.endswith("kernels")
]


@pytest.mark.parametrize("name", MODULES)
def test_the_kernels_compile_for_cuda(name, tmp_path):
    wp.compile_aot_module(importlib.import_module(name), arch=90, module_dir=tmp_path, use_ptx=True)
    assert list(tmp_path.glob("*.ptx"))
