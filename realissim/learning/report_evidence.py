"""Says in plain words what an evaluation shows, and what it does not."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

PLACES = {"twin": "in the twin", "rig": "on the stand-in rig", "hardware": "on hardware"}
_ORIGINS = {"seeded": "drawn from seeds", "episode": "taken from episodes", "trial": "measured in real trials"}


def evidence(report: Mapping[str, Any]) -> dict[str, Any]:
    policies, starts = report["policies"], report["starts"]
    trials = {"twin": len(policies) * len(starts)}
    trials |= {each["evidence"]: sum(row["real"]["trials"] for row in each["policies"]) for each in report["real"]}
    origins = " or ".join(dict.fromkeys(_ORIGINS[start["kind"]] for start in starts))
    seeds = f" ({starts[0]['seed']} to {starts[-1]['seed']})" if starts[0]["kind"] == "seeded" else ""
    who = f"each of {len(policies)} policies was run once from the same" if policies[1:] else "one from each of"
    shown = [
        f"{_count(trials['twin'], 'simulated trial')} in the twin: {who} {_count(len(starts), 'start')}, "
        f"{origins}{seeds}. Success is judged on the simulated geometry, never by a policy's own output.",
        *(
            f"{_count(trials[each['evidence']], 'trial')} {PLACES[each['evidence']]}, of "
            f"{', '.join(row['label'] for row in each['policies'])}."
            for each in report["real"]
        ),
        *_unseen(policies),
    ]
    for policy in policies:
        if policy["training"] and policy["training"]["differences"]:
            shown.append(
                f"{policy['label']} was trained with {policy['training']['differences']}. It is judged on the same "
                "task as all others."
            )
    return {"trials": trials, "shown": shown, "not_tested": _not_tested(report)}


def _unseen(policies: list[dict[str, Any]]) -> list[str]:
    seen = {
        each["label"]: (each["training"] or {}).get("seen_starts") for each in policies if each["name"] != "planner"
    }
    lines = [
        f"{label} was trained on {count} of these starts, which flatters it." for label, count in seen.items() if count
    ]
    for value, text in (
        (0, "None of the starts' seeds was used to train {}."),
        (None, "Whether these starts were seen in training is not known for {}."),
    ):
        if labels := [label for label, count in seen.items() if count == value]:
            lines.append(text.format("any of the policies" if len(labels) == len(policies) > 1 else ", ".join(labels)))
    return lines


def _not_tested(report: Mapping[str, Any]) -> list[str]:
    tried = {each["evidence"]: {row["label"] for row in each["policies"]} for each in report["real"]}
    lines = []
    if "hardware" not in tried:
        rig = " The stand-in rig is a second simulator, with other physics and rendering." if tried else ""
        lines.append(f"Hardware: no trial here was run on a real robot.{rig}")
    if tried and (rest := [p["label"] for p in report["policies"] if p["label"] not in set().union(*tried.values())]):
        lines.append(f"Anything but the twin, for {', '.join(rest)}.")
    lines.append(
        "In the twin's trials: cameras, tracking and a following arm. The policy read the exact simulated state, or "
        "renders of it, and the world waited while it computed."
    )
    if report["randomization"] is None:
        lines.append(
            "Other friction, mass, latency, colours, light or camera poses than the scene's (see --randomize)."
        )
    else:
        lines.append("Variation beyond the ranges that were randomised.")
    return [*lines, "Starts unlike these, and disturbances during a trial."]


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
