"""`realissim run` for a long time on a looping bag, while its drivers are killed and restarted.

    python benchmarks/soak.py SCENE BAG --out DIR [--minutes 30]

Each camera and each robot has a driver process. In turn each gets SIGKILL, and returns a few seconds later with the
other reliability. Objects jump back to their start with each loop. DIR/soak.csv gets a row for each interval as it
ends. Everything stays on this machine, in a ROS domain of its own.
"""

from __future__ import annotations

import csv
import json
import re
import time
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
from live import LEAD_NS, Observer, driver, parser_for, set_epoch
from rosbags.rosbag2 import Reader

from realissim.recording.topics import scene_subscriptions
from realissim.scene.loader import load_scene

OUTAGE = 3.0  # s from a kill until the restart


def driver_topics(scene: Path, bag_topics: set[str]) -> list[str]:
    """A regular expression for each driver. Robots that share a topic share a driver."""
    owners: dict[tuple[bool, str], set[str]] = {}
    for item in scene_subscriptions(load_scene(scene)):
        if item.owner and item.topic in bag_topics:
            owners.setdefault((item.role == "joint_states", item.owner), set()).add(item.topic)
    return list(dict.fromkeys("|".join(map(re.escape, sorted(topics))) for topics in owners.values()))


class Driver:
    def __init__(self, bag: Path, topics: str, epoch_ns: int) -> None:
        self._bag, self._topics, self._epoch_ns = bag, topics, epoch_ns
        self._running, self._starts = ExitStack(), 0
        self.start()

    def start(self) -> None:
        options = ["--loop", "--topics", self._topics, *["--best-effort"] * (self._starts % 2)]
        self._process = self._running.enter_context(driver(self._bag, *options))
        self._starts += 1
        set_epoch(self._process, self._epoch_ns)

    def kill(self) -> None:
        self._process.kill()
        self.close()

    def close(self) -> None:
        self._running.close()


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--minutes", type=float, default=30.0)
    parser.add_argument("--interval", type=float, default=20.0, help="s between kills, and between rows")
    args = parser.parse_args()
    if args.interval <= OUTAGE:
        parser.error(f"--interval must be over {OUTAGE:g} s")
    with Reader(args.bag) as bag:
        patterns = driver_topics(args.scene, set(bag.topics))
    interval_ns, rows = round(args.interval * 1e9), []
    with ExitStack() as cleanup:
        observer, start_ns = Observer(args, cleanup), time.time_ns() + 3 * LEAD_NS
        drivers = [cleanup.enter_context(closing(Driver(args.bag, topics, start_ns))) for topics in patterns]
        file = cleanup.enter_context((args.out / "soak.csv").open("w", newline="", buffering=1))
        writer = csv.writer(file)

        def wait_until(time_ns: float) -> None:
            observer.spin_until(lambda: time.time_ns() > time_ns)

        for index in range(max(round(args.minutes * 60 / args.interval), 1)):
            end_ns = start_ns + interval_ns
            if index:
                victim = drivers[(index - 1) % len(drivers)]
                victim.kill()
                wait_until(start_ns + OUTAGE * 1e9)
                victim.start()
            wait_until(end_ns + 5e8)
            row = {
                "minutes": round((index + 1) * args.interval / 60, 2),
                **observer.figures(start_ns, end_ns, args.rate),
            }
            row["sources_ok"] = observer.sources_ok  # all of them, if the one that was killed is heard again
            writer.writerows([row.values()] if rows else [row.keys(), row.values()])
            print(row, flush=True)
            rows.append(row)
            observer.ticks, start_ns = [tick for tick in observer.ticks if tick.stamp_ns >= end_ns], end_ns
    summary = summarise(rows)
    (args.out / "soak.json").write_text(json.dumps(summary, indent=1) + "\n")
    print(json.dumps(summary, indent=1))


def summarise(rows: list[dict[str, float]]) -> dict[str, float]:
    columns = {key: np.array([row[key] for row in rows]) for key in rows[0]}
    minutes, rss = columns["minutes"], columns["rss_mb"]
    summary = {"minutes": minutes[-1], "kills": len(rows) - 1, "fewest_sources_ok": columns["sources_ok"].min()}
    summary |= {key: columns[key].mean() for key in ("rate_hz", "missed_pct", "tracked_pct")}
    summary |= {"worst_missed_pct": columns["missed_pct"].max(), "first_rss_mb": rss[0], "last_rss_mb": rss[-1]}
    if (half := len(rows) // 2) > 1:  # buffers fill during the first half
        for key in ("rss", "heap"):
            summary[f"late_{key}_growth_mb_per_min"] = np.polyfit(minutes[half:], columns[f"{key}_mb"][half:], 1)[0]
    return {key: round(float(value), 2) for key, value in summary.items()}


if __name__ == "__main__":
    main()
