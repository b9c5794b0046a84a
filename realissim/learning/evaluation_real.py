"""How well the twin's results predict real ones."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from realissim.errors import UserError
from realissim.learning import statistics
from realissim.learning.evaluation_entries import Entry
from realissim.learning.evaluation_files import absolute
from realissim.learning.evaluation_starts import StartState, placement
from realissim.learning.evaluation_tables import read_real
from realissim.learning.task import Task
from realissim.learning.trial_results import Series, Trial

RealTrials = dict[str, dict[str, list[Trial]]]  # by evidence, then by the policy's key

_FEW_POLICIES, _FEW_TRIALS, _NARROW = 5, 20, 0.2


def match_real(paths: Sequence[Path], entries: Sequence[Entry], task: Task, warn: Callable[[str], None]) -> RealTrials:
    """Trials of one policy in several files are pooled. Those on the rig and those on hardware never are."""
    found: RealTrials = {}
    read = {
        (each.path.resolve(), each.series.policy, each.series.evidence): each for p in paths for each in read_real(p)
    }
    for results in read.values():
        series, place = results.series, f"The real trials of {results.series.policy} in {results.path}"
        if series.task not in (None, task.name):
            raise UserError(f"{place} are of the task {series.task}, not {task.name}. Leave them out, or give --task.")
        if (entry := _entry_of(series, entries, place, warn)) is None or not results.trials:
            continue
        if series.task is not None and (other := other_options(series.options, task.options)):
            warn(f"{place} had other options than this evaluation, so they measure something else: {other}.")
        found.setdefault(series.evidence, {}).setdefault(entry.key, []).extend(results.trials)
    if paths and not found:
        named = ", ".join(sorted({each.series.policy for each in read.values()}))
        own = ", ".join(entry.label for entry in entries)
        raise UserError(f"No real trial is of a policy that is evaluated. They are of {named}; evaluated are {own}.")
    return found


def other_options(theirs: Mapping[str, Any], ours: Mapping[str, Any]) -> str:
    """In words; empty if they are the same."""
    keys = [key for key in {**ours, **theirs} if not _is_same(theirs.get(key), ours.get(key))]
    return "; ".join(f"{key} {shown(theirs.get(key))} instead of {shown(ours.get(key))}" for key in keys)


def shown(value: Any) -> str:
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(shown, value))}]"
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def _is_same(a: Any, b: Any) -> bool:
    if isinstance(a, list | tuple) and isinstance(b, list | tuple):
        return len(a) == len(b) and all(map(_is_same, a, b))
    are_numbers = isinstance(a, int | float) and isinstance(b, int | float)
    return math.isclose(a, b, rel_tol=1e-6, abs_tol=1e-6) if are_numbers else bool(a == b)


def _entry_of(series: Series, entries: Sequence[Entry], place: str, warn: Callable[[str], None]) -> Entry | None:
    if series.digest is not None and (same := [entry for entry in entries if entry.digest == series.digest]):
        return same[0]
    name = series.policy
    named = [e for e in entries if name in (e.name, e.label) or absolute(name) == absolute(e.name)]
    named = named or [entry for entry in entries if name in (Path(entry.name).name, Path(entry.name).stem)]
    if not named:
        warn(f"{place} are left out: that policy is not among those evaluated.")
    elif series.digest is not None and all(entry.digest is not None for entry in named):
        warn(f"{place} are left out: they were run with other contents than {named[0].name} has now.")
    elif len(named) > 1:
        raise UserError(f"{place} could be those of {' or '.join(e.label for e in named)}. Give one of these names.")
    else:
        return named[0]
    return None


def counted(successes: int, trials: int) -> dict[str, Any]:
    interval = list(statistics.interval(successes, trials))
    return {"successes": successes, "trials": trials, "rate": successes / trials, "interval": interval}


def compare(
    evidence: str, starts: Sequence[StartState], policies: Sequence[tuple[str, Sequence[bool], Sequence[Trial]]]
) -> dict[str, Any]:
    """Each policy comes with its label, its successes in the twin by start, and its real trials."""
    rows = [_compared(label, twin, trials, starts) for label, twin, trials in policies]
    real = [row["real"]["rate"] for row in rows]
    twin, overall = [row["twin"]["rate"] for row in rows], [sum(each) / len(each) for _, each, _ in policies]
    r = statistics.pearson(twin, real)
    return {
        "evidence": evidence,
        "pearson_r": r,
        "pearson_interval": None if r is None else statistics.pearson_interval(r, len(rows)),
        "mmrv": statistics.mmrv(twin, real),
        "mean_absolute_gap": sum(abs(row["gap"]) for row in rows) / len(rows),
        "all_starts": {"pearson_r": statistics.pearson(overall, real), "mmrv": statistics.mmrv(overall, real)},
        "caveats": _caveats(rows, twin, real),
        "policies": rows,
    }


def _compared(
    label: str, twin: Sequence[bool], trials: Sequence[Trial], starts: Sequence[StartState]
) -> dict[str, Any]:
    real = [trial.success and not (trial.takeovers or trial.disarms) for trial in trials]
    rows, paired = _rows(trials, starts), None
    if rows is not None:
        twin = [twin[row] for row in rows]
        pairs = Counter(zip(twin, real, strict=True))
        paired = {"both": pairs[True, True], "twin_only": pairs[True, False], "real_only": pairs[False, True]}
        paired |= {"neither": pairs[False, False]}
    in_twin = counted(sum(twin), len(twin))
    if rows is not None:  # a start that was tried twice for real is still one trial in the twin
        distinct = dict(zip(rows, twin, strict=True))
        in_twin["interval"] = list(statistics.interval(round(in_twin["rate"] * len(distinct)), len(distinct)))
    return {
        "label": label,
        "real": counted(sum(real), len(real)),
        "twin": in_twin,
        "gap": in_twin["rate"] - sum(real) / len(real),
        "same_starts": paired and paired | {"p": statistics.paired_p(paired["twin_only"], paired["real_only"])},
        "takeovers": _with("takeovers", trials),
        "disarms": _with("disarms", trials),
        "successes_with_help": sum(trial.success for trial in trials) - sum(real),
        "judged_by": dict(sorted(Counter(trial.judged_by for trial in trials).items())),
        "tracking_disagreed": sum(trial.twin_success == (not trial.success) for trial in trials),
        "trials": [
            {"start": None if rows is None else rows[number], "seed": trial.seed, "success": real[number]}
            for number, trial in enumerate(trials)
        ],
    }


def _with(events: str, trials: Sequence[Trial]) -> int | None:
    """How many trials had any. None if a lab's table does not say."""
    told = [getattr(trial, events) > 0 for trial in trials if events in trial.model_fields_set]
    return sum(told) if told else None


def _rows(trials: Sequence[Trial], starts: Sequence[StartState]) -> list[int] | None:
    """Each trial's start: the one measured in it, else that of its seed. None unless all have one."""
    measured = {placement(start.states): row for row, start in enumerate(starts) if start.kind == "trial"}
    seeded = {start.seed: row for row, start in enumerate(starts) if start.kind == "seeded"}
    rows = []
    for trial in trials:
        row = None if trial.seed is None else seeded.get(trial.seed)
        if measured and trial.start is not None:
            with suppress(ValueError):
                row = measured.get(placement(trial.start.states()))
        if row is None:
            return None
        rows.append(row)
    return rows


def _caveats(rows: Sequence[dict[str, Any]], twin: Sequence[float], real: Sequence[float]) -> list[str]:
    count, found = len(rows), []
    if count < statistics.LEAST_POINTS:
        found.append(f"A correlation needs {statistics.LEAST_POINTS} policies with real trials, and there are {count}.")
    elif min(twin) == max(twin) or min(real) == max(real):
        found.append("All policies have the same success rate on one side, so there is no correlation to give.")
    elif count < _FEW_POLICIES:
        found.append(f"With only {count} policies, a high correlation easily comes by chance.")
    if count > 1 and max(real) - min(real) < _NARROW:
        found.append("The policies hardly differ in the real trials, so MMRV is small whatever order the twin gives.")
    if (least := min(row["real"]["trials"] for row in rows)) < _FEW_TRIALS:
        found.append(
            f"A policy has only {least} real trial(s), of which each moves its rate by {100 / least:.0f} points."
        )
    if unpaired := [row["label"] for row in rows if row["same_starts"] is None]:
        found.append(
            f"Not all real starts of {', '.join(unpaired)} were run in the twin, so the twin's rate is over all of its "
            "own starts. Cover the real seeds with --seed and --starts, or give the real results to --from."
        )
    if helped := sum(row["successes_with_help"] for row in rows):
        found.append(f"{helped} real trial(s) reached the goal after a takeover or a disarm, and count as failures.")
    if disputed := sum(row["tracking_disagreed"] for row in rows):
        found.append(f"In {disputed} real trial(s) the tracked geometry gave another verdict than the one that counts.")
    return found
