from itertools import pairwise

import cv2
import numpy as np
import pytest
import trimesh
from painter import Thing
from scanning.bench import GREEN, YELLOW, Bench, error_mm, nearest, solid, thing
from scipy.spatial import cKDTree
from tabletop import BLUE, EYES, RED, at, gantry

from realissim.geometry import poses
from realissim.scanning.segments import NothingThere, Request

BOX = thing("box", at(), RED)
CUBE = (0.05, 0.05, 0.04)


@pytest.mark.parametrize(
    "item",
    [
        BOX,
        thing("wedge", at(yaw=2.0), BLUE),
        thing("can", at(z=0.04), GREEN),
        thing("ball", at(z=0.03), YELLOW),
        thing("can", at(z=0.03, roll=np.pi / 2), BLUE),
        thing("box", at(), (0.6, 0.54, 0.45)),
    ],
    ids=["box", "wedge", "can", "ball", "lying can", "table-coloured"],
)
def test_a_shape_is_recovered_with_its_hidden_faces(item):
    (form,) = Bench([item]).forms(item.pose[:3])
    assert error_mm(form, item) < 0.9
    assert solid(form).volume == pytest.approx(item.mesh.volume, rel=0.08)
    assert form.vertices[:, 2].min() == 0


@pytest.mark.parametrize(
    ("options", "most"),
    [
        ({"eyes": (EYES["front"],)}, 1.3),
        ({"noise": 0.004}, 1.5),
        ({"waves": 0.002}, 1.5),
        ({"errors": {0: [0.008, -0.006, 0.005, 0.01, 0, 0], 1: [-0.008, 0.006, -0.005, -0.01, 0, 0]}}, 1.5),
    ],
    ids=["one camera", "noisy", "wavy", "miscalibrated"],
)
def test_a_box_survives_a_poor_rig(options, most):
    (form,) = Bench([BOX], **options).forms()
    assert error_mm(form, BOX) < most


@pytest.mark.parametrize("named", [2, 0])
def test_touching_objects_of_different_colour_are_parted_and_do_not_overlap(named):
    pair = [thing(CUBE, at(x=x, yaw=0), color) for x, color in ((-0.025, RED), (0.025, BLUE))]
    forms = Bench(pair).forms(*[(-0.03, 0, 0.04), (0.04, 0.01, 0.04)][:named])
    left, right = (nearest(forms, item) for item in pair)
    assert len(forms) == 2
    assert max(error_mm(left, pair[0]), error_mm(right, pair[1])) < 1.2
    assert left.vertices[:, 0].max() < right.vertices[:, 0].min() + 0.005
    assert solid(left).volume + solid(right).volume < 1.05 * 2 * np.prod(CUBE)


def test_a_named_object_leaves_out_its_neighbour_but_keeps_its_print():
    neighbour = thing((0.04, 0.04, 0.06), at(x=0.07, z=0.03, yaw=0), BLUE)
    box, label = thing("box", at(yaw=0), RED), thing((0.05, 0.03, 0.0004), at(z=0.0402, yaw=0), YELLOW)
    (form,) = Bench([box, label, neighbour]).forms((0, 0, 0.04))
    assert error_mm(form, box) < 1.2


def test_an_object_on_another_stands_on_it():
    upper = thing((0.04, 0.04, 0.04), at(z=0.06, yaw=0.6), BLUE)
    low, high = Bench([BOX, upper]).forms((0.04, 0, 0.04), (0, 0, 0.08))
    assert max(error_mm(low, BOX), error_mm(high, upper)) < 1.5


@pytest.mark.parametrize(("color", "named"), [(BLUE, True), (BLUE, False), ((0.3, 0.265, 0.22), True)])
def test_a_card_is_found_by_its_colour(color, named):
    card = thing((0.09, 0.06, 0.002), at(z=0.001), color)
    (form,) = Bench([card]).forms(*[(0.01, 0, 0.002)] * named)
    assert error_mm(form, card) < 0.6
    assert solid(form).area == pytest.approx(card.mesh.area, rel=0.08)


@pytest.mark.parametrize(("width", "reach"), [(0.01, 0.05), (0.06, 0.065)], ids=["spur", "foot"])
def test_a_low_spur_is_dropped_and_a_wide_foot_kept(width, reach):
    low = thing((0.015, width, 0.008), at(x=0.0575, z=0.004, yaw=0), RED)
    (form,) = Bench([thing("box", at(yaw=0), RED), low]).forms((0, 0, 0.04))
    assert form.vertices[:, 0].max() == pytest.approx(reach, abs=0.005)


def test_a_fixture_stays_hollow():
    walls = [thing((0.14, 0.008, 0.04), at(y=y, yaw=0), GREEN) for y in (-0.056, 0.056)]
    walls += [thing((0.008, 0.104, 0.04), at(x=x, yaw=0), GREEN) for x in (-0.066, 0.066)]
    (form,) = Bench(walls).forms(Request("bin", "static", np.array([0, 0, 0.02])))
    assert error_mm(form, *walls) < 2.5
    assert solid(form).volume < 0.35 * 0.14 * 0.12 * 0.04


def test_the_robot_is_no_object_and_no_part_of_the_one_beside_it():
    (form,) = Bench([BOX], robot=gantry((-0.02, 0.06, 0.06))).forms()
    assert error_mm(form, BOX) < 1.2


def test_a_segmenters_masks_leave_out_what_they_do_not_mark():
    other = thing(CUBE, at(x=0.075, yaw=0), RED, masked=False)
    box = thing("box", at(yaw=0), RED)
    (form,) = Bench([box, other], masks=True).forms()
    assert error_mm(form, box) < 1.2


def test_a_mask_in_one_view_parts_objects_of_one_colour():
    box, other = thing("box", at(yaw=0), RED), thing(CUBE, at(x=0.075, yaw=0), RED, masked=False)
    bench = Bench([box, other])
    mask = bench.painting(bench.pose(0)).mask > 0
    (form,) = bench.forms(Request("box", "rigid", np.array([0, 0, 0.04]), {0: mask}))
    assert error_mm(form, box) < 1.5


@pytest.mark.parametrize("near", [(0.15, 0, 0.0), (0, 0, 0.2), (5, 5, 0)])
def test_nothing_is_made_up_at_an_empty_spot(near):
    with pytest.raises(NothingThere):
        Bench([BOX]).forms(near)


@pytest.mark.parametrize("diameter", [0.016, 0.006])
def test_a_ropes_centre_line_is_recovered(diameter):
    angles = np.linspace(0, 4.5, 31)
    line = np.c_[0.08 * np.cos(angles), 0.08 * np.sin(angles), np.full(31, diameter / 2)]
    piece = trimesh.creation.cylinder(diameter / 2, 0.0135, sections=12)
    things = [
        Thing(piece, poses.look_at((a + b) / 2, b), RED if index % 4 else YELLOW)
        for index, (a, b) in enumerate(pairwise(line))
    ]
    (form,) = Bench(things).forms(Request("rope", "rope", line[9]))
    dense = np.vstack([np.linspace(a, b, 30) for a, b in pairwise(line)])
    assert cKDTree(dense).query(form.vertices)[0].mean() < 0.0012
    assert np.linalg.norm(np.diff(form.vertices, axis=0), axis=1).sum() == pytest.approx(0.36 - diameter / 2, abs=0.012)
    assert form.thickness == pytest.approx(diameter, abs=0.002)


def test_a_cloth_of_nearly_the_tables_colour_is_found_by_its_thickness():
    cloth = thing((0.2, 0.15, 0.003), at(z=0.0015), (0.66, 0.585, 0.48))
    (form,) = Bench([cloth]).forms(Request("cloth", "cloth", np.array([0, 0, 0.003])))
    assert solid(form).area == pytest.approx(0.03, rel=0.1)


def test_a_block_on_a_cloth_stands_on_it():
    cloth, block = thing((0.2, 0.16, 0.004), at(z=0.002), YELLOW), thing(CUBE, at(z=0.024), BLUE)
    sheet, form = Bench([cloth, block]).forms(Request("", "cloth", np.array([0.06, 0, 0.004])), (0, 0, 0.044))
    assert solid(sheet).area == pytest.approx(0.032, rel=0.06)
    assert form.vertices[:, 2].min() == pytest.approx(0.004, abs=0.001)
    assert error_mm(form, block) < 1.2


def test_a_cloths_sheet_is_recovered_across_stripes_of_the_tables_colour():
    stripes = [
        thing((0.2, 0.03 if i % 2 == 0 else 0.01, 0.003), at(y=0.02 * (i - 3), z=0.0015, yaw=0), color)
        for i, color in enumerate([RED, (0.62, 0.55, 0.45)] * 3 + [RED])
    ]
    (form,) = Bench(stripes).forms(Request("cloth", "cloth", np.array([0, 0.02, 0.003])))
    _, size, _ = cv2.minAreaRect(form.vertices[:, :2].astype(np.float32))
    assert sorted(size) == pytest.approx([0.15, 0.2], abs=0.004)
    assert solid(form).area == pytest.approx(0.03, rel=0.04)
    assert form.thickness == pytest.approx(0.003, abs=0.001)
