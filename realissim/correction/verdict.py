"""Decides from the cameras' agreement which of them to believe, and what status a body has."""

from __future__ import annotations

from collections.abc import Collection

from realissim.correction.alignment import Agreement
from realissim.scene.state import Status

# What a frame showed counts until its camera's next is overdue, within these bounds.
LEAST_FRESH_NS, MOST_FRESH_NS = 150_000_000, 450_000_000
LOST_PERIOD_NS = 90_000_000  # between looks at the place where a body was lost
LONG_UNSEEN_NS = 400_000_000  # after which tracking is resumed and no longer kept
# The share of the outline that the best camera must match:
TO_KEEP, TO_RESUME, TO_FIND = 0.15, 0.3, 0.5
POOR_FIT = 0.06  # the share of the outline opposed, as a mean over cameras and several frames
CLEARLY_BETTER = 0.1  # in `quality`, for a less likely pose to displace a likelier one
IMPOSTOR = 0.15  # opposed per matched, above which a find may be another thing of the same colour
USEFUL = 0.08  # from this share on, a camera helps once another has confirmed the pose


def supports(agreement: Agreement) -> bool:
    if agreement.own < 0.2 * agreement.matched:  # edges with nothing behind them are the coloured fringes of others
        return False
    return agreement.matched >= USEFUL and agreement.opposed < 0.5 * agreement.matched and agreement.bare < 0.5


def contradicts(agreement: Agreement) -> bool:
    return agreement.opposed > max(0.2, 0.7 * agreement.matched) or (agreement.bare > 0.6 and agreement.exposed > 0.3)


def misplaces(agreement: Agreement) -> bool:
    """Whether the camera shows the body, or at least its place, in the open and yet not where it should be."""
    return contradicts(agreement) or (agreement.opposed > 0.1 and agreement.own > 0.4)


def quality(agreements: Collection[Agreement]) -> float:
    """Ranks poses of one body, up to 1.5."""
    return sum(
        a.matched * (1 - 0.15 * min(a.residual, 2)) - 2 * a.opposed + 0.5 * a.exposed * (a.own - a.bare)
        for a in agreements
    ) / len(agreements)


def clearest(agreements: list[Agreement]) -> list[Agreement]:
    """Without the cameras that see much less of the body than the best, beyond the first two."""
    ranked = sorted(agreements, key=lambda agreement: -agreement.own * agreement.exposed)
    return ranked[:2] + [a for a in ranked[2:] if a.own * a.exposed > 0.7 * ranked[0].own * ranked[0].exposed]


def confirms(agreements: list[Agreement], needed: float) -> bool:
    votes = [agreement.matched for agreement in agreements if supports(agreement)]
    opposed = sum(agreement.opposed for agreement in agreements if supports(agreement))
    if needed >= TO_FIND and opposed > IMPOSTOR * sum(votes):
        return False
    against = sum(max(agreement.opposed, agreement.bare) for agreement in agreements if contradicts(agreement))
    return bool(votes) and max(votes) >= needed and sum(votes) > against


class Verdict:
    """One body's."""

    def __init__(self, status: Status) -> None:
        self.status = status
        self.residual = self.visible = 0.0
        self.coverage = 0.0  # the matched shares of all cameras together
        self._latest: dict[int, tuple[int, int, Agreement]] = {}  # by camera: from when, and until when
        self._tracked_ns: int | None = None
        self._opposed = 0.0
        self._contradicted = 0  # ticks in a row with new frames

    def _fresh(self, now_ns: int) -> list[Agreement]:
        return [agreement for since_ns, until_ns, agreement in self._latest.values() if since_ns <= now_ns <= until_ns]

    def agreements(self, now_ns: int) -> dict[int, Agreement]:
        """By camera: those of this tick's frames."""
        return {camera: agreement for camera, (since_ns, _, agreement) in self._latest.items() if since_ns == now_ns}

    @property
    def judged(self) -> bool:
        """Whether any frame has been compared with this pose."""
        return bool(self._latest)

    @property
    def fits_poorly(self) -> bool:
        return self.status is Status.TRACKED and self._opposed > POOR_FIT

    def is_due(self, now_ns: int) -> bool:
        """Whether to compare its pose with this tick's frames. A lost body leaves most of the time to the search."""
        if self.status is Status.LOST:
            return all(not 0 <= now_ns - since_ns < LOST_PERIOD_NS for since_ns, _, _ in self._latest.values())
        return self.status is not Status.LOCATING

    def unseen_ns(self, now_ns: int) -> float:
        return float("inf") if self._tracked_ns is None else now_ns - self._tracked_ns

    def judge(self, now_ns: int, agreements: dict[int, Agreement], determined: bool) -> bool:
        """Takes this tick's agreements by camera, and whether they fix the position. True if they are to be used."""
        for camera, agreement in agreements.items():
            period_ns = now_ns - self._latest[camera][0] if camera in self._latest else 0
            fresh_ns = max(int(1.5 * period_ns), LEAST_FRESH_NS) if 1.5 * period_ns <= MOST_FRESH_NS else LEAST_FRESH_NS
            self._latest[camera] = (now_ns, now_ns + fresh_ns, agreement)
        fresh = self._fresh(now_ns)
        needed = TO_KEEP if self.unseen_ns(now_ns) < LONG_UNSEEN_NS else TO_RESUME
        confirmed = confirms(fresh, TO_FIND if self.status in (Status.LOST, Status.LOCATING) else needed)
        # What older frames confirmed does not outweigh a new one, unless another new one agrees with them.
        if any(map(contradicts, agreements.values())) and not any(map(supports, agreements.values())):
            confirmed &= not any(map(contradicts, (a for a in fresh if a not in agreements.values())))
        if confirmed and determined:
            self.status, self._contradicted = Status.TRACKED, 0
            self._tracked_ns = now_ns if agreements else self._tracked_ns
        elif self.status is not Status.LOCATING:
            if agreements:
                self._contradicted = self._contradicted + 1 if any(map(contradicts, fresh)) and not confirmed else 0
            self.status = Status.LOST if self.status is Status.LOST or self._contradicted >= 2 else Status.PREDICTED
        if agreements:
            self._opposed += 0.2 * (sum(a.opposed for a in fresh) / len(fresh) - self._opposed)
        seeing = [agreement for agreement in fresh if agreement.matched > 0]
        self.visible = max((agreement.matched for agreement in seeing), default=0.0)
        self.coverage = sum(agreement.matched for agreement in seeing)
        self.residual = sum(a.residual * a.matched for a in seeing) / (sum(a.matched for a in seeing) or 1.0)
        return confirmed

    def wait(self, now_ns: int) -> None:
        """A tick without frames."""
        self.judge(now_ns, {}, determined=self.status is Status.TRACKED)

    def restart(self, status: Status) -> None:
        """The pose has been replaced, so what was said about the old one no longer counts."""
        self.status, self._latest, self._tracked_ns, self._contradicted = status, {}, None, 0
        self._opposed = 0.0
