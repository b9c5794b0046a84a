import numpy as np
import pytest
import trimesh

from realissim.rig import shapes


@pytest.mark.parametrize("outline", shapes.OUTLINES)
def test_the_obj_is_a_solid_that_its_convex_parts_fill(outline, tmp_path):
    shape = shapes.prism(outline, 0.1, 0.03)
    shapes.write_obj(shape, tmp_path / "shape.obj")
    mesh = trimesh.load_mesh(tmp_path / "shape.obj")
    assert mesh.is_volume
    assert mesh.area_faces.min() > 1e-6
    assert mesh.bounds.sum(0) == pytest.approx(np.zeros(3), abs=1e-6)
    assert sum(trimesh.convex.convex_hull(part).volume for part in shape.convex_parts) == pytest.approx(mesh.volume)
