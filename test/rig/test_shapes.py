import numpy as np
import pytest
import trimesh

from realissim.rig import shapes

SHAPES = {outline: shapes.prism(outline, 0.1, 0.03) for outline in shapes.OUTLINES} | {
    "cylinder": shapes.cylinder(0.03, 0.05),
    "bun": shapes.bun(0.1, 0.08, 0.05),
    "bin": shapes.open_bin(0.1, 0.12, 0.05, 0.006),
}


@pytest.mark.parametrize("name", SHAPES)
def test_the_obj_is_a_solid_that_its_convex_parts_fill(name, tmp_path):
    shape = SHAPES[name]
    shapes.write_obj(shape, tmp_path / "shape.obj")
    mesh = trimesh.load_mesh(tmp_path / "shape.obj")
    assert mesh.is_volume
    assert mesh.area_faces.min() > (1e-8 if name == "bun" else 1e-6)
    assert mesh.bounds.sum(0) == pytest.approx(np.zeros(3), abs=1e-6)
    assert sum(trimesh.convex.convex_hull(part).volume for part in shape.convex_parts) == pytest.approx(
        mesh.volume, rel=1e-4
    )
