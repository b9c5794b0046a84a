"""The scenarios that the rig can record: each is a way to draw a layout, and a script."""

from __future__ import annotations

import zlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from realissim.errors import UserError
from realissim.geometry import poses
from realissim.geometry.camera import Intrinsics
from realissim.rig import (
    board_scenes,
    deformable_scenes,
    fault_scenes,
    pick_scenes,
    pusht_scene,
    scan_scenes,
    scripts,
    shapes,
    textures,
)
from realissim.rig.director import Director, Script
from realissim.rig.layout import Layout, Prop, RigCamera
from realissim.rig.scene_file import Known
from realissim.rig.staging import (
    CENTER,
    heading,
    random_camera,
    random_layout,
    random_prop,
    random_shape,
    resting,
    turned,
    vivid_color,
)


@dataclass(frozen=True)
class Scenario:
    description: str
    layout: Callable[..., Layout]  # of a generator, and of the seed too if `takes_seed`
    script: Callable[[Director], Script] | None  # without one, the arm takes commands
    known: Known = field(default_factory=Known)
    as_videos: bool = False  # an Embodied Gaussians folder, which is far smaller than a bag
    takes_seed: bool = False
    layout_of: str | None = None  # the scenario whose layout it has at the same seed


def _near_center(rng: np.random.Generator) -> np.ndarray:
    return CENTER + 0.04 * heading(rng.uniform(-np.pi, np.pi))


def _one_block(rng: np.random.Generator) -> Layout:
    return random_layout(rng, [random_prop(rng, *random_shape(rng), _near_center(rng))])


def _sample(rng: np.random.Generator) -> Layout:
    shape = shapes.prism("tee", 0.14, 0.035)
    pose = resting(shape, np.array([0.39, -0.07]), turned((0, 0, 1), 0.5))
    layout = random_layout(rng, [Prop("tblock", shape, np.array([0.1, 0.42, 0.85]), pose)])
    return replace(layout, table=textures.wood(rng), sunlight=np.array([-0.3, 0.4, -1.0]))


def _low_contrast(rng: np.random.Generator) -> Layout:
    layout = _one_block(rng)
    color = layout.table.mean((0, 1)) / 255 * rng.choice([0.92, 1.08]) + rng.uniform(-0.015, 0.015, 3)
    return replace(layout, props=(replace(layout.props[0], color=color),))


def _textured(rng: np.random.Generator) -> Layout:
    box = shapes.prism("box", rng.uniform(0.1, 0.14), rng.uniform(0.04, 0.06))
    return random_layout(
        rng, [random_prop(rng, "box", shapes.wrapped(box, textures.packaging(rng)), _near_center(rng))]
    )


def _tall_box(rng: np.random.Generator) -> Layout:
    box = shapes.prism("box", rng.uniform(0.06, 0.08), rng.uniform(0.115, 0.14), width=rng.uniform(0.036, 0.044))
    yaw = rng.choice([0, np.pi]) + rng.uniform(-0.6, 0.6)
    prop = random_prop(rng, "box", box, CENTER - 0.07 * heading(yaw + np.pi / 2), yaw)
    return replace(random_layout(rng, [prop]), tip=np.array([0.24, 0.0, 0.17]))


def _row_and_wall(rng: np.random.Generator) -> Layout:
    side, hue = rng.choice([-1, 1]), rng.uniform()
    row = []
    for place, (name, shift) in enumerate({"first": 0.0, "second": 0.0, "third": 0.4}.items()):
        shape = shapes.prism(str(rng.choice(["box", "trapezoid", "ell"])), rng.uniform(0.07, 0.08), 0.035)
        xy = np.array([0.38 + rng.uniform(-0.006, 0.006), side * (0.088 * place - 0.14)])
        prop = random_prop(rng, name, shape, xy, yaw=rng.choice([0, np.pi]) + rng.uniform(-0.15, 0.15))
        row.append(replace(prop, color=vivid_color(hue + shift)))
    slab = shapes.prism("box", 0.02, 0.08, width=0.24)
    pose = resting(slab, np.array([0.47, side * 0.08]), poses.IDENTITY[3:])
    return random_layout(rng, [*row, Prop("wall", slab, np.array([0.75, 0.74, 0.68]), pose, kind="static")])


def _block_and_hand(rng: np.random.Generator) -> Layout:
    outline = str(rng.choice(list(shapes.OUTLINES)))
    shape = shapes.prism(outline, rng.uniform(0.062, 0.068), 0.024)  # small enough to vanish under a palm
    layout = random_layout(rng, [random_prop(rng, outline, shape, CENTER + rng.uniform(0, 0.03, 2))])
    return replace(layout, has_hand=True, tip=np.array([0.16, 0.0, 0.16]))


def _block_with_a_side(rng: np.random.Generator) -> Layout:
    """These outlines stand firmly on their edge along x."""
    outline = str(rng.choice(["ell", "wedge", "trapezoid"]))
    shape = shapes.prism(outline, rng.uniform(0.09, 0.11), rng.uniform(0.045, 0.055))
    return random_layout(rng, [random_prop(rng, outline, shape, _near_center(rng))])


def _unlike_cameras(rng: np.random.Generator) -> Layout:
    kinds = {"front": ((640, 360), 30.0), "left": ((480, 270), 15.0), "right": ((320, 240), 45.0)}
    return replace(_one_block(rng), cameras=tuple(random_camera(rng, name, *kind) for name, kind in kinds.items()))


def _wrist_camera(rng: np.random.Generator) -> Layout:
    mount = poses.look_at((0.12, 0.0, 0.07), (0.02, 0.0, -0.14), up=(1, 0, 0))
    wrist = RigCamera("wrist", Intrinsics.from_fov(1.65, 480, 270), mount, "pusher", phase=rng.uniform(0, 1 / 30))
    cameras = tuple(replace(camera, has_depth=True, has_mask=True) for camera in (random_camera(rng, "left"), wrist))
    return replace(_one_block(rng), cameras=cameras)


def _slippery_block(rng: np.random.Generator) -> Layout:
    start = CENTER + 0.09 * heading(rng.choice([-1, 1]) * np.pi / 2 + rng.uniform(-0.3, 0.3))
    prop = random_prop(rng, *random_shape(rng, scale=0.85), start)
    return random_layout(rng, [replace(prop, friction=round(rng.uniform(0.22, 0.28), 2))])


def _box_to_push(rng: np.random.Generator) -> Layout:
    box = shapes.prism("box", rng.uniform(0.07, 0.1), rng.uniform(0.035, 0.045), rng.uniform(0.06, 0.07))
    return random_layout(rng, [random_prop(rng, "block", box, _near_center(rng))])


_TO_SCAN, _TO_CALIBRATE = Known(shapes=False), Known(camera_poses=False)

SCENARIOS = {
    "push": Scenario("Three off-centre pushes slide and turn a block", _one_block, scripts.three_pushes),
    "low-contrast": Scenario("The block is close to the table's colour", _low_contrast, scripts.three_pushes),
    "textured": Scenario("A box with a multi-coloured print is pushed", _textured, scripts.three_pushes),
    "topple": Scenario("A tall box is slid, pushed over and pushed again", _tall_box, scripts.topple),
    "collide": Scenario(
        "Three blocks, two of one colour, are pushed together beside a wall", _row_and_wall, scripts.collide
    ),
    "occluded": Scenario(
        "A hand covers, drags and lifts the block while the light changes", _block_and_hand, scripts.occluded
    ),
    "jump": Scenario(
        "The block has no start pose, and jumps 15 cm onto another face",
        _block_with_a_side,
        scripts.jump,
        Known(start_poses=False),
    ),
    "cameras": Scenario(
        "Of three unlike cameras one freezes, one is bumped and one drops out", _unlike_cameras, scripts.camera_faults
    ),
    "wrist": Scenario(
        "A fixed camera and one on the arm, both with depth and masks", _wrist_camera, scripts.three_pushes
    ),
    "fast": Scenario("Hard shoves send the block sliding at about 0.8 m/s", _slippery_block, scripts.shoves),
    "faults": Scenario(
        "Pushes and slides; friction, centre of mass, camera poses and stamps are not as declared",
        fault_scenes.layout,
        fault_scenes.push_and_shove,
        takes_seed=True,
    ),
    "faults-again": Scenario(
        "The objects and faults of `faults` at the same seed, with other motions",
        fault_scenes.layout,
        fault_scenes.shove_and_push,
        takes_seed=True,
        layout_of="faults",
    ),
    "sample": Scenario("The packaged sample: a T-block is pushed and turned", _sample, scripts.sample, as_videos=True),
    "scan": Scenario(
        "One to six unknown objects collide and topple",
        scan_scenes.clutter,
        scan_scenes.stir,
        _TO_SCAN,
        takes_seed=True,
    ),
    "scan-hard": Scenario(
        "Touching blocks, a flat card, a bin and a hidden colour", scan_scenes.hard, scan_scenes.hard_moves, _TO_SCAN
    ),
    "scan-wrist": Scenario(
        "A wrist camera circles unknown objects", scan_scenes.under_wrist_camera, scan_scenes.orbit_then_push, _TO_SCAN
    ),
    "board": Scenario(
        "A ChArUco board lies on the table", board_scenes.on_table, board_scenes.hold_still, _TO_CALIBRATE
    ),
    "board-on-arm": Scenario(
        "The arm shows a ChArUco board to fixed cameras", board_scenes.on_arm, board_scenes.show_board, _TO_CALIBRATE
    ),
    "board-wrist": Scenario(
        "A wrist camera looks at a ChArUco board from all sides",
        board_scenes.under_wrist_camera,
        board_scenes.look_at_board,
        _TO_CALIBRATE,
    ),
    "rope": Scenario(
        "A rope is pushed into bends", deformable_scenes.rope, deformable_scenes.bend_rope, _TO_SCAN, takes_seed=True
    ),
    "cloth": Scenario(
        "A cloth is wrinkled and pulled flat",
        deformable_scenes.cloth,
        deformable_scenes.wrinkle_cloth,
        _TO_SCAN,
        takes_seed=True,
    ),
    "soft": Scenario(
        "A sponge is squashed and pushed",
        deformable_scenes.soft,
        deformable_scenes.squash_and_push,
        _TO_SCAN,
        takes_seed=True,
    ),
    "mixed": Scenario(
        "A block is pushed into a rope", deformable_scenes.rope_and_block, deformable_scenes.block_into_rope, _TO_SCAN
    ),
    "pick": Scenario("A gripper carries, sets down and drops a block", pick_scenes.block, pick_scenes.pick_twice),
    "pick-rope": Scenario("The same with a rope", pick_scenes.rope, pick_scenes.pick_twice, _TO_SCAN, takes_seed=True),
    "pick-soft": Scenario(
        "The same with a sponge", pick_scenes.soft, pick_scenes.pick_twice, _TO_SCAN, takes_seed=True
    ),
}
COMMANDED = {  # these only run live
    "lead-push": Scenario("A block to push", _box_to_push, None),
    "lead-pick": Scenario("A block to pick up with the gripper", pick_scenes.block, None),
    "lead-pusht": Scenario("The T-block of the task PushT", pusht_scene.layout, None, pusht_scene.KNOWN),
}


def find(name: str) -> Scenario:
    if (scenario := SCENARIOS.get(name) or COMMANDED.get(name)) is None:
        raise UserError(f"There is no scenario `{name}`. Choose from: {', '.join(SCENARIOS | COMMANDED)}.")
    return scenario


def stage(name: str, seed: int = 0) -> Director:
    """The scenario's rig, ready for its script."""
    return Director(*draw(name, seed))


def draw(name: str, seed: int) -> tuple[Layout, np.random.Generator]:
    """The layout, and the generator that its script goes on with. Scenarios with the same seed differ in layout."""
    scenario = find(name)
    if seed < 0:
        raise UserError(f"The seed is {seed}. Use 0 or more.")
    rng = np.random.default_rng([zlib.crc32((scenario.layout_of or name).encode()), seed])
    layout = scenario.layout(rng, seed) if scenario.takes_seed else scenario.layout(rng)
    return replace(layout, takes_commands=scenario.script is None), rng
