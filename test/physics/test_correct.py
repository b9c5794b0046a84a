import numpy as np
import pytest
import trimesh
from physics.props import at, box, change, pose_of, rod, run, simulate, solid
from scipy.optimize import minimize

from realissim.geometry import poses
from realissim.scene.state import Correction


def stiffness(sigma):
    """Rotation is known as well as the position of a point 50 mm from the centre."""
    return np.diag([1, 1, 1, 0.05**2, 0.05**2, 0.05**2]) / sigma**2


def correct(simulator, displacement, K, twist_change=0.0, body=0):
    count = len(simulator.scene.bodies)
    correction = Correction(np.zeros((1, count, 6)), np.zeros((1, count, 6, 6)), np.zeros((1, count, 6)))
    correction.displacement[0, body], correction.stiffness[0, body] = displacement, K
    correction.twist_change[0, body] = twist_change
    return simulator.correct(correction)[0]


def obstructed(obstacle, gap=0.0):
    """A 60 mm cube with something `gap` from its +x face."""
    cube = box(at(z=0.03))
    if obstacle == "link":
        return simulate(cube, links=[(rod(), at(0.037 + gap, 0, 0.005))])
    return simulate(cube, box(at(0.04 + gap, 0, 0.05), (0.02, 0.3, 0.1), kind="static"))


def test_a_free_correction_is_exact_and_about_the_centre_of_mass():
    body = solid(trimesh.creation.box((0.06, 0.04, 0.02)).apply_translation([0.1, 0, 0.02]), at(0.3, 0, 0.3, (1, 0, 2)))
    simulator = simulate(body)
    change(simulator, body_twists=[0.1, 0, 0, 0, 0, 1])
    wanted = np.array([0.03, -0.02, 0.01, 0.2, -0.1, 0.4])
    applied = correct(simulator, wanted, stiffness(0.02), twist_change=[0, 0.2, 0, 0, 0, 0.5])
    np.testing.assert_allclose(applied[0], wanted, atol=1e-6)
    np.testing.assert_allclose(pose_of(simulator), poses.displace(body.pose, wanted, body.center_of_mass), atol=1e-6)
    np.testing.assert_allclose(simulator.state().body_twists[0, 0], [0.1, 0.2, 0, 0, 0, 1.5], atol=1e-6)


@pytest.mark.parametrize("size", [1e-4, 0.04])
def test_friction_does_not_resist_and_the_body_stays_where_it_was_put(size):
    simulator = simulate(box(at(z=0.03), friction=1.0))
    run(simulator, 0.3)
    wanted = np.array([1, -0.5, 0, 0, 0, 10]) * size
    np.testing.assert_allclose(correct(simulator, wanted, stiffness(0.005))[0], wanted, atol=1e-6)
    placed = pose_of(simulator)
    run(simulator, 0.3)
    np.testing.assert_allclose(pose_of(simulator), placed, atol=1e-5)


@pytest.mark.parametrize("seed", range(8))
def test_against_the_ground_it_finds_the_minimum_of_a_full_stiffness(seed):
    random = np.random.default_rng(seed)
    axes = np.linalg.qr(random.normal(size=(6, 6)))[0]
    scale = np.array([1, 1, 1, 0.05, 0.05, 0.05])
    root = (axes / np.geomspace(2e-4, 0.02, 6)).T * scale
    wanted = random.normal(size=6) * 0.001 / scale - [0, 0, 0.002, 0, 0, 0]
    body = box(at(z=0.03))

    def heights_mm(x):
        return 1000 * poses.transform_points(poses.displace(body.pose, x), body.surface.vertices)[:, 2]

    whiten = np.linalg.inv(root)
    constraint = {"type": "ineq", "fun": lambda y: heights_mm(wanted + whiten @ y)}
    best = minimize(lambda y: y @ y, np.zeros(6), constraints=constraint, method="SLSQP", tol=1e-10)
    applied = correct(simulate(body), wanted, root.T @ root)[0]
    assert heights_mm(applied).min() > -0.05
    np.testing.assert_allclose(applied * scale, (wanted + whiten @ best.x) * scale, atol=3e-4)


def test_the_ground_holds_against_any_confidence():
    applied = correct(simulate(box(at(z=0.03))), [0.01, 0, -0.03, 0, 0, 0], stiffness(1e-5))
    np.testing.assert_allclose(applied[0, :3], [0.01, 0, 0], atol=2e-5)


@pytest.mark.parametrize("obstacle", ["link", "fixture"])
@pytest.mark.parametrize("distance", [0.002, 0.008, 0.03])
def test_a_contact_does_not_block_a_confident_correction(obstacle, distance):
    simulator = obstructed(obstacle)
    applied = correct(simulator, [distance, 0, 0, 0, 0, 0], stiffness(0.0005))
    np.testing.assert_allclose(applied[0, :3], [distance, 0, 0], atol=3e-4)
    assert not simulator.state().body_twists.any()


@pytest.mark.parametrize("obstacle", ["link", "fixture"])
@pytest.mark.parametrize("gap", [0.0, 0.006])
def test_a_contact_holds_against_an_unsure_correction(obstacle, gap):
    applied = correct(obstructed(obstacle, gap), [0.02 + gap, 0, 0, 0, 0, 0], stiffness(0.005))
    np.testing.assert_allclose(applied[0, :3], [gap, 0, 0], atol=3e-4)


def test_a_body_slides_along_a_wall_that_holds_it():
    applied = correct(obstructed("fixture"), [0.01, 0.02, 0, 0, 0, 0], stiffness(0.005))
    np.testing.assert_allclose(applied[0, :3], [0, 0.02, 0], atol=1e-4)


def test_an_earlier_overlap_is_neither_undone_nor_deepened():
    simulator = obstructed("fixture", gap=-0.003)
    np.testing.assert_allclose(correct(simulator, 0, 0), 0, atol=1e-5)
    np.testing.assert_allclose(correct(simulator, [0.004, 0, 0, 0, 0, 0], stiffness(0.005))[0, :3], 0, atol=1e-4)


def test_a_corrected_body_shoves_an_unseen_one():
    simulator = simulate(box(at(z=0.03)), box(at(0.065, 0, 0.03)), box(at(0, 0.2, 0.03)))
    applied = correct(simulator, [0.025, 0, 0, 0, 0, 0], stiffness(0.002))
    np.testing.assert_allclose(applied[:, :3], [[0.025, 0, 0], [0.02, 0, 0], [0, 0, 0]], atol=3e-4)
    assert not simulator.state().body_twists.any()


def test_two_seen_bodies_share_an_overlap_by_their_variances():
    simulator = simulate(box(at(z=0.03)), box(at(0.06, 0, 0.03)))
    wanted = np.zeros((1, 2, 6))
    wanted[0, 0, 0] = 0.005
    applied = simulator.correct(Correction(wanted, np.array([[stiffness(0.003), stiffness(0.006)]]), 0 * wanted))
    np.testing.assert_allclose(applied[0, :, 0], 0.004, atol=1e-4)


def test_an_inactive_body_is_left_alone():
    simulator = simulate(box(None))
    assert not correct(simulator, 0.01, stiffness(0.001), twist_change=1.0).any()
    assert not simulator.state().body_twists.any()
