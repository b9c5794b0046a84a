import importlib
import inspect
import pkgutil

import pytest
import warp as wp

from realissim import control, correction, splatting

MODULES = [
    module.name
    for package in (control, correction, splatting)
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}.")
    if module.name.endswith("kernels") and "@wp.kernel" in inspect.getsource(importlib.import_module(module.name))
]


@pytest.mark.parametrize("name", MODULES)
def test_the_kernels_compile_for_cuda(name, tmp_path):
    wp.compile_aot_module(importlib.import_module(name), arch=90, module_dir=tmp_path, use_ptx=True)
    assert list(tmp_path.glob("*.ptx"))
