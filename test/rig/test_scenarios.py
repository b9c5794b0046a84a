"""What each scenario promises really happens."""

from contextlib import closing

import numpy as np
import pytest

from realissim.errors import UserError
from realissim.geometry import poses
from realissim.rig.director import wait
from realissim.rig.renderer import Renderer
from realissim.rig.scenarios import SCENARIOS, stage

pytestmark = pytest.mark.usefixtures("mujoco")

SAMPLE_NS = 10_000_000


def steps(name, director):
    return (time for time in director.perform(SCENARIOS[name].script(director)) if time % SAMPLE_NS == 0)


def play(name, seed):
    """The director afterwards, and the props' poses [T, props, 7]."""
    director = stage(name, seed)
    return director, np.array([[*map(director.world.prop_pose, director.props)] for _ in steps(name, director)])


def speeds(track):
    return np.linalg.norm(np.diff(track[..., :3], axis=0), axis=-1) / (SAMPLE_NS / 1e9)


def tilt_deg(pose):
    return np.degrees(np.arccos(poses.rotation_matrix(pose[..., 3:])[..., 2, 2].clip(-1, 1)))


def events(director, kind):
    return [event for event in director.events if event["type"] == kind]


@pytest.mark.parametrize(
    "name", [name for name, each in SCENARIOS.items() if each.known.shapes and each.known.camera_poses]
)
def test_props_start_at_rest_move_and_stay_in_every_fixed_view(name):
    director, track = play(name, 0)
    assert 5 <= director.world.time_ns / 1e9 <= (9 if name.startswith("faults") else 7)
    assert speeds(track[:20]).max() < 0.001
    rigid = [prop.kind == "rigid" for prop in director.props.values()]
    assert speeds(track[:, rigid]).sum(0).min() * SAMPLE_NS / 1e9 > 0.05
    for camera in director.world.layout.cameras:
        if camera.parent_link is None:
            lens = camera.intrinsics
            pixels = lens.project(poses.transform_points(poses.invert(camera.pose), track[..., :3]))
            assert ((pixels > 15) & (pixels < (lens.width - 15, lens.height - 15))).all()


def test_a_seed_repeats_and_seeds_differ():
    assert np.array_equal(play("push", 3)[1], play("push", 3)[1])
    assert len({next(iter(stage("push", seed).props)) for seed in range(8)}) >= 3


@pytest.mark.usefixtures("opengl")
def test_faults_come_again_and_their_pictures_are_late():
    first, again = stage("faults", 2), stage("faults-again", 2)
    ((prop,), (same,)), cameras = (first.props.values(), again.props.values()), first.world.layout.cameras
    assert (prop.friction, prop.mass_offset) == (same.friction, same.mass_offset)
    assert sum(camera.declared_pose is not None for camera in cameras) == 2
    np.testing.assert_allclose(first.world.model.body(prop.name).ipos, prop.center_of_mass)
    camera = cameras[0]
    with closing(Renderer(first.world)) as renderer:
        polls = (first.sensors[camera.name].poll(first.world, renderer) for _ in first.perform(wait(0.15)))
        picture = next(each for each in polls if each is not None)
    assert picture.time_ns / 1e9 == pytest.approx(camera.phase + camera.latency, abs=0.001)


def test_a_wrong_name_or_seed_is_explained():
    with pytest.raises(UserError, match="Choose from: push, low-contrast"):
        stage("shove")
    with pytest.raises(UserError, match="0 or more"):
        stage("push", -1)


@pytest.mark.parametrize("seed", range(3))
def test_topple_ends_lying_down(seed):
    assert tilt_deg(play("topple", seed)[1][-1, 0]) == pytest.approx(90, abs=1)


@pytest.mark.parametrize("seed", range(3))
def test_jump_lands_at_rest_on_another_face(seed):
    director, track = play("jump", seed)
    (jump,) = events(director, "jump")
    after = track[int(jump["start"] * 1e9 / SAMPLE_NS) + 1 :][:100, 0]
    assert jump["distance_m"] == pytest.approx(0.15, abs=0.02)
    assert tilt_deg(after) == pytest.approx(90, abs=1)
    assert speeds(after).max() < 0.001


@pytest.mark.parametrize("seed", range(3))
def test_fast_slides_on_after_the_pusher_stops(seed):
    director, track = play("fast", seed)
    assert speeds(track).max() == pytest.approx(0.8, abs=0.1)
    stopped = round(events(director, "push")[0]["end"] * 1e9 / SAMPLE_NS)
    assert speeds(track)[stopped + 3, 0] > 0.3


@pytest.mark.parametrize("seed", [1, 2])
def test_collide_brings_blocks_and_wall_into_contact(seed):
    director = stage("collide", seed)
    model, data = director.world.model, director.world.data
    pairs = {
        frozenset(model.body(body).name for body in model.geom_bodyid[geoms])
        for _ in steps("collide", director)
        for geoms in data.contact.geom
    }
    assert {frozenset(pair) for pair in (("first", "second"), ("second", "third"), ("third", "wall"))} <= pairs
    assert np.array_equal(director.props["first"].color, director.props["second"].color)


def test_the_hand_hides_the_block_from_every_camera_then_lifts_it_in_sight(opengl):
    director = stage("occluded", 1)
    world, (name,) = director.world, director.props
    start, seen, lift = world.prop_pose(name), {}, 0.0
    with closing(Renderer(world)) as renderer:
        for _ in steps("occluded", director):
            lift = max(lift, world.prop_pose(name)[2] - start[2])
            if director.events and (kind := director.events[-1]["type"]) not in seen:
                labels = (renderer.depth_and_labels(c.intrinsics, c.pose)[1] for c in world.layout.cameras)
                seen[kind] = sum(np.count_nonzero(picture) for picture in labels)
    assert seen["hidden"] == 0
    assert seen["hand_lift"] > seen["hand"] / 4
    assert lift == pytest.approx(0.08, abs=0.001)
    assert world.prop_pose(name)[2] == pytest.approx(start[2], abs=0.001)


def test_each_camera_suffers_its_own_fault():
    director, _ = play("cameras", 1)
    (freeze,), (bump,), (dropout,) = (events(director, kind) for kind in ("freeze", "bump", "dropout"))
    assert {freeze["camera"], bump["camera"], dropout["camera"]} == set(director.sensors)
    turn = poses.displacement(director.sensors[bump["camera"]].camera.pose, director.world.camera_pose(bump["camera"]))
    assert 2 <= np.degrees(np.linalg.norm(turn[3:])) <= 3
    assert not any(sensor.frozen or sensor.silent for sensor in director.sensors.values())
