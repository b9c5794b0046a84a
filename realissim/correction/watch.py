"""What is remembered about one body from tick to tick: how each camera shows it, and how well."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from realissim.correction import verdict
from realissim.correction.alignment import NEAR_REACH, Agreement
from realissim.correction.appearance import Appearance
from realissim.correction.cameras import LEARN_EVERY_NS
from realissim.correction.comparison import Exposure, Sighting
from realissim.correction.probe_kernels import OUTLINE, TEXTURE
from realissim.scene.state import Status

TO_LEARN = 0.35  # the share of the outline that must match before colours are learnt from within it
TO_CONFIRM = 0.45  # and before a guessed appearance is believed
FIRST_REACH = 18  # px, until a camera has seen the body and its own error is known
VOUCHES = 0.6  # the share of its exposed outline that a camera must match to vouch for the pose
PATIENCE = 8  # frames in which an exposed body does not match, after which its appearance is doubted
DILATION_CREEP = 4e-6  # px^2 per frame; slow, or it would hide that a body comes nearer


def _interior(cues: np.ndarray) -> np.ndarray:
    interior = cues[OUTLINE + TEXTURE :]
    return interior[interior["used"] > interior["hidden"]]


def guess_appearance(cues: np.ndarray) -> Appearance:
    """From a sighting's cues: the commonest colour within its outline that is not the background's."""
    interior = _interior(cues)
    if not len(interior):
        return Appearance()
    seen, weights = interior["seen"], 1.01 - interior["bare"]
    near = (((seen[:, None] - seen) ** 2).sum(-1) < 0.15**2) * weights
    mode = near[near.sum(1).argmax()]
    return Appearance.plain(mode @ seen / mode.sum())


@dataclass(frozen=True, eq=False)
class Lesson:
    """What came of a sighting."""

    agreement: Agreement
    believed: bool
    cues: np.ndarray  # [PROBES]
    step: float  # frame pixels per pixel of the window
    dilation: float  # px
    dilation_information: float  # 1/px^2


@dataclass(eq=False)
class _Outlook:
    """The body through one camera."""

    appearance: Appearance = field(default_factory=Appearance)
    trial: Appearance | None = None  # to be tried on the next frame instead
    erased: bool = False  # the plate holds no trace of it
    matched: float = 0.0  # of the exposed outline, in the last frame
    misses: int = 0
    learnt_ns: int = 0


class Watch:
    def __init__(self, cameras: int, status: Status, orientation: np.ndarray, has_color: bool) -> None:
        self.verdict = verdict.Verdict(status)
        self.orientation = orientation  # when it was last tracked
        self.has_color = has_color
        self.surprise = 0.0  # m, by which the last prediction was off
        self.lifted = False
        self.seen_ns = 0  # the exposure time of the newest frame that corrected it
        self.seen_speed = 0.0  # m/s then, as far as physics did not explain it
        self.leeway = np.zeros((3, 3))  # m^2: how far those cameras alone leave its position open
        self.stiffness = np.zeros((6, 6))  # of its last visual force
        self._outlooks = [_Outlook() for _ in range(cameras)]

    @property
    def recognised(self) -> bool:
        """Whether any camera has learnt what it looks like."""
        return any(outlook.appearance.confirmed for outlook in self._outlooks)

    def best_appearance(self, camera: int) -> Appearance:
        """This camera's own if it has seen the body, else another's, else as declared."""
        if self._outlooks[camera].appearance.confirmed:
            return self._outlooks[camera].appearance
        learnt = next((outlook.appearance for outlook in self._outlooks if outlook.appearance.confirmed), None)
        return Appearance() if learnt is None else Appearance(learnt.response.copy())

    def sighting(self, exposure: Exposure, body: int) -> Sighting:
        outlook, X_WO = self._outlooks[exposure.camera], exposure.X_WP[body]
        if not outlook.appearance.confirmed:
            reach = FIRST_REACH
        else:
            distance = float(np.linalg.norm(X_WO[:3] - exposure.X_WC[:3]))
            reach = NEAR_REACH + int(3 * self.surprise * exposure.intrinsics.fx / max(distance, 0.05))
        return Sighting(
            exposure, body, X_WO, outlook.trial or self.best_appearance(exposure.camera), reach, outlook.erased
        )

    def matched(self, camera: int) -> float:
        """The share of its exposed outline that this camera's last frame confirmed."""
        return self._outlooks[camera].matched

    def on_trial(self, camera: int) -> bool:
        return self._outlooks[camera].trial is not None

    def has_slipped(self, agreements: dict[int, Agreement]) -> bool:
        """Whether a short reach has lost much of the outline that is in the open, as when the body moves suddenly."""
        matched, exposed = (sum(getattr(a, share) for a in agreements.values()) for share in ("matched", "exposed"))
        before = sum(self._outlooks[camera].matched * a.exposed for camera, a in agreements.items())
        return exposed > 0.2 and (matched < 0.7 * before or self.verdict.status is Status.PREDICTED)

    def start_over(self, looks: dict[int, Appearance]) -> None:
        """At a new place, with these appearances to try first."""
        for camera, outlook in enumerate(self._outlooks):
            outlook.trial, outlook.erased, outlook.matched, outlook.misses = looks.get(camera), False, 0.0, 0
        self.surprise, self.lifted = 0.0, False

    def learn(self, sighting: Sighting, lesson: Lesson) -> bool:
        """True if the body is now to be erased from the camera's plate."""
        agreement, believed, cues = lesson.agreement, lesson.believed, lesson.cues
        outlook, look = self._outlooks[sighting.exposure.camera], sighting.appearance
        outlook.matched, outlook.trial = agreement.matched / agreement.exposed if believed else 0.0, None
        if believed and agreement.matched >= (TO_LEARN if look.confirmed else TO_CONFIRM):
            if not (look.confirmed and 0 <= sighting.exposure.time_ns - outlook.learnt_ns < LEARN_EVERY_NS):
                interior, outlook.learnt_ns = _interior(cues), sighting.exposure.time_ns
                look.learn(interior["albedo"], interior["normal"], interior["seen"], interior["own"])
            look.dilation, look.dilation_variance = lesson.dilation, 1 / lesson.dilation_information + DILATION_CREEP
            look.roughness += 0.1 * (agreement.residual / lesson.step - look.roughness)
            first, outlook.appearance, outlook.erased, outlook.misses = not outlook.erased, look, True, 0
            return first
        partly_seen = believed and look.confirmed
        outlook.misses = 0 if partly_seen else outlook.misses + (agreement.exposed > TO_CONFIRM)
        doubted = not outlook.appearance.confirmed or outlook.misses > PATIENCE
        # Only where other cameras see the body or the scene declares it, or a hand might be taken for it.
        vouched = any(other.matched > VOUCHES for other in self._outlooks if other is not outlook)
        if (
            doubted
            and outlook.misses % 2
            and ((vouched and self.verdict.status is Status.TRACKED) or not self.recognised)
        ):
            outlook.trial = guess_appearance(cues)
        return False
