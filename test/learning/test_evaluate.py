"""`evaluate` in this process, on a task whose results are known. test_chain.py has the workers."""

import base64
import io
import json
import re
import shutil
import socket
from concurrent.futures import Future
from pathlib import Path

import av
import pytest
from cli.inline import run

from realissim.errors import UserError
from realissim.learning.evaluation_rollouts import Block, Outcome
from realissim.learning.registry import TaskSpec
from realissim.learning.report import read_report
from realissim.learning.trial_results import Series, Start, Trial, TrialLog, policy_digest
from realissim.learning.workers import WorkerLost, run_blocks
from realissim.recording.episodes import find_episodes, open_episode
from realissim.scene.batches import States

HERE = Path(__file__).parent
TOYS = HERE / "evaluated" / "toys.py"
GOOD, EVEN, BOASTER = (f"{TOYS}:{name}" for name in ("good", "even", "Boaster"))


def evaluate(out, *arguments, films=0):
    run("evaluate", *arguments, "--out", out, "--task", f"{TOYS}:Reach", "--workers", 0, "--films", films)
    return read_report(out / "report.json")


def log(path, policy, trials, **series):
    about = {"evidence": "rig", "policy": "<b>old name", "digest": policy_digest(policy), "task": "reach"}
    with TrialLog(path / "trials.jsonl", Series(**about | {"options": {"time_limit": 0.8}} | series)) as file:
        for trial in trials:
            file.add(trial)
    return path


def successes(policy):
    return [start for start, result in enumerate(policy["results"]) if result["success"]]


@pytest.fixture(scope="module")
def evaluated(tmp_path_factory):
    out = tmp_path_factory.mktemp("evaluated")
    real = [
        log(out / "a", GOOD, [Trial(seed=seed, success=True, takeovers=seed == 0) for seed in range(4)]),
        log(out / "b", EVEN, [Trial(seed=seed, success=seed == 0) for seed in range(3)]),
        log(out / "c", BOASTER, [Trial(seed=50, success=False)], options={"time_limit": 5}),
        log(out / "d", f"{TOYS}:shaky", [Trial(success=True)]),
        out / "lab.csv",
    ]
    real[-1].write_text("policy,successes,trials\ntoys.py:good,9,10\n")
    policies = [BOASTER, GOOD, EVEN, f"{TOYS}:nan_at_1", f"{TOYS}:raises_at_2", GOOD]
    return out, evaluate(out, *policies, "--starts", 8, "--real", *real, films=1)


def test_geometry_judges_and_the_ranking_claims_only_what_the_trials_support(evaluated):
    boaster, good, even, _, _ = evaluated[1]["policies"]
    assert [successes(each) for each in (boaster, good, even)] == [[], list(range(8)), [0, 2, 4, 6]]
    assert [each["rank"] for each in evaluated[1]["policies"]] == [5, 1, 4, 2, 2]
    assert boaster["progress"]["false_claims"] == 8 and good["progress"] is None
    assert boaster["errors"]["short_mm"]["median"] == pytest.approx(30, abs=1)
    assert 0 < good["seconds_to_success"]["median"] < boaster["results"][0]["seconds"] == 0.8
    pair = next(p for p in evaluated[1]["pairs"] if (p["first"], p["second"]) == (good["label"], boaster["label"]))
    assert (pair["p"], pair["adjusted_p"]) == pytest.approx((1 / 128, 10 / 128))
    assert not pair["supported"] and good["better_than"] == []


def test_a_fault_costs_only_its_own_trial(evaluated):
    *_, nan, raises = evaluated[1]["policies"]
    assert (successes(nan), successes(raises)) == ([0, 2, 3, 4, 5, 6, 7], [0, 1, 3, 4, 5, 6, 7])
    assert "NaN" in nan["results"][1]["fault"]
    assert re.search(r"ValueError.*toys\.py:\d+", raises["results"][2]["fault"])


def test_real_trials_are_compared_on_their_own_starts_and_by_kind(evaluated):
    report = evaluated[1]
    hardware, rig = report["real"]
    assert report["evidence"]["trials"] == {"twin": 40, "hardware": 10, "rig": 8}
    assert (hardware["pearson_r"], hardware["mmrv"]) == (None, None) and "needs 3" in hardware["caveats"][0]
    boaster, good, even = rig["policies"]
    assert [row["twin"]["trials"] for row in rig["policies"]] == [8, 4, 3] and boaster["same_starts"] is None
    assert (good["real"]["successes"], good["takeovers"], good["gap"]) == (3, 1, 0.25)
    assert even["same_starts"] == {"both": 1, "twin_only": 1, "real_only": 0, "neither": 1, "p": 1}
    assert (rig["pearson_r"], rig["mmrv"]) == pytest.approx((0.9679, 0), abs=1e-4)
    assert "time_limit 5 instead of 0.8" in report["warnings"][0] and "left out" in report["warnings"][1]


def test_the_page_is_whole_and_keeps_names_as_text(evaluated):
    page = (evaluated[0] / "report.html").read_text()
    assert "<script" not in page and "&lt;script&gt;no" in page and "&lt;b&gt;old name" in page
    assert set(re.findall(r'(?:src|href|poster)="(\w*)', page)) == {"data"}
    assert page.count('class="won"') == 8 + 4 + 7 + 7
    (film,) = re.findall(r'data:video/mp4;base64,([^"]+)', page)
    with av.open(io.BytesIO(base64.b64decode(film))) as container:
        red, green, blue = next(container.decode(video=0)).to_ndarray(format="rgb24").astype(int).T
    assert (blue > red + 60).sum() > 500 and ((green > red + 40) & (green > blue - 30)).sum() > 20  # block and goal


def test_a_stopped_run_goes_on_to_the_same_results(tmp_path, monkeypatch):
    arguments = (f"{TOYS}:stopped_in_a_block_of_2", "--starts", 18)
    whole = evaluate(tmp_path / "whole", *arguments)
    assert len({result["errors"]["short_mm"] for result in whole["policies"][0]["results"]}) == 18
    with monkeypatch.context() as patch, pytest.raises(AssertionError, match="Aborted"):
        patch.setenv("TOY_STOP", "1")
        evaluate(tmp_path / "cut", *arguments)
    (kept,) = (tmp_path / "cut" / "rollouts").iterdir()
    written = kept.stat().st_mtime_ns
    assert evaluate(tmp_path / "cut", *arguments) == whole and kept.stat().st_mtime_ns == written
    kept.write_bytes(kept.read_bytes()[:-100])
    assert evaluate(tmp_path / "cut", *arguments) == whole


def test_a_report_is_only_replaced_by_one_that_holds_it(tmp_path):
    evaluate(tmp_path, GOOD, "--starts", 6)
    with pytest.raises(UserError, match=r"another task.*and other policies and other starts.*--overwrite"):
        evaluate(tmp_path, EVEN, "--starts", 1, "--option", "time_limit=0.5")
    with pytest.raises(UserError, match="absent was not evaluated"):
        evaluate(tmp_path, GOOD, BOASTER, f"{TOYS}:absent", "--starts", 6)
    report = read_report(tmp_path / "report.json")
    assert report["policies"][0]["better_than"] == ["toys.py:Boaster"] and len(report["not_evaluated"]) == 1
    assert "no trial here was run on a real robot" in report["evidence"]["not_tested"][0]
    assert len(evaluate(tmp_path, EVEN, "--starts", 1, "--overwrite")["starts"]) == 1
    assert len(list((tmp_path / "rollouts").iterdir())) == 1


def test_starts_come_from_episodes_and_from_real_trials(tmp_path):
    evaluate(tmp_path / "first", EVEN, "--starts", 2, "--seed", 4, "--episodes")
    episodes = [open_episode(path) for path in find_episodes(tmp_path / "first")]
    assert [(each.outcome, each.metadata["seed"]) for each in episodes] == [("success", 4), ("failure", 5)]
    last = evaluate(tmp_path / "last", BOASTER, "--from", tmp_path / "first", "--tick", -1)
    assert successes(last["policies"][0]) == [0] and "meet the criterion already" in last["warnings"][0]

    misplaced = Start.of(TaskSpec(f"{TOYS}:Reach").load().start(3))
    real = log(tmp_path / "real", EVEN, [Trial(seed=2, success=False, start=misplaced)])
    again = evaluate(tmp_path / "again", EVEN, "--from", tmp_path / "first", real, "--real", real)
    assert [start["seed"] for start in again["starts"]] == [4, 5, 2] and successes(again["policies"][0]) == [0]
    assert again["real"][0]["policies"][0]["same_starts"]["neither"] == 1

    foreign = log(tmp_path / "foreign", EVEN, [Trial(success=True, start=Start(joints=misplaced.joints))])
    with pytest.raises(UserError, match=r"differ in the poses of tblock.*--scene"):
        evaluate(tmp_path / "never", EVEN, "--from", foreign)


def test_randomisation_reaches_the_trials(tmp_path):
    (tmp_path / "late.yaml").write_text("latency: [1, 1]")
    report = evaluate(tmp_path, GOOD, "--starts", 1, "--randomize", tmp_path / "late.yaml")
    assert report["randomization"] == {"latency": [1, 1]} and report["policies"][0]["successes"] == 0


def test_policies_keep_their_own_neighbours_and_are_run_again_when_those_change(tmp_path):
    for name, step in (("a", 0.05), ("b", 0)):
        (tmp_path / name).mkdir()
        (tmp_path / name / "own_step.py").write_text(f"STEP = {step}")
        (tmp_path / name / "p.py").write_text("from own_step import STEP\nact = lambda seen: seen['robot'] + [0, STEP]")
    arguments = (tmp_path / "out", f"{tmp_path}/a/p.py:act", f"{tmp_path}/b/p.py:act", "--starts", 1)
    assert [(p["label"], p["successes"]) for p in evaluate(*arguments)["policies"]] == [
        ("a/p.py:act", 1),
        ("b/p.py:act", 0),
    ]
    (tmp_path / "b" / "own_step.py").write_text("STEP = 0.06")
    assert [policy["successes"] for policy in evaluate(*arguments)["policies"]] == [1, 1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nothing"], "is no policy"),
        (["absent.py:act"], "does not exist"),
        ([HERE / "evaluated"], "holds no policy"),
        ([GOOD, "--from", HERE / "evaluated"], "gives no start"),
        ([GOOD, "--real", HERE / "formats" / "trials1.jsonl"], "of the task pusht, not reach"),
        ([GOOD, "--real", TOYS], "holds no results"),
        ([GOOD, "--attach", "absent"], "does not exist"),
    ],
)
def test_bad_input_leaves_no_trace(tmp_path, arguments, message):
    with pytest.raises(UserError, match=message):
        evaluate(tmp_path / "out", *arguments, "--starts", 1)
    assert not (tmp_path / "out").exists()


def test_a_cluster_that_is_not_there_is_named(tmp_path):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        for address, message in (
            (f"127.0.0.1:{deaf.getsockname()[1]}", "No Ray cluster answers"),
            ("local", "HOST:PORT"),
        ):
            with pytest.raises(UserError, match=message):
                run("evaluate", "planner", "--starts", 1, "--out", tmp_path, "--ray", address)


def test_a_policy_that_always_kills_its_worker_is_given_up_and_the_others_go_on():
    class Dying:
        count = 1

        def submit(self, block):
            (done := Future()).set_result(block.policy)
            return done

        def outcome(self, done):
            if done.result() == "fatal":
                raise WorkerLost("Killed")
            return Outcome()

    blocks = [Block(key, policy, (0,), States()) for key, policy in zip("abc", ["fatal", "fatal", "fine"], strict=True)]
    warnings = []
    (a, lost), (c, fine) = run_blocks(Dying(), blocks, warnings.append)
    assert (a.key, c.key, fine.refusal, len(warnings)) == ("a", "c", None, 2) and "lost 3 times" in lost.refusal


def test_format_1_of_the_report_opens_and_a_newer_one_is_kept(tmp_path):
    path = Path(shutil.copy(HERE / "formats" / "evaluation1.json", tmp_path / "report.json"))
    report = read_report(path)
    assert report["policies"][0]["interval"] == pytest.approx([0.025, 1])
    path.write_text(json.dumps(report | {"format": 2}))
    with pytest.raises(UserError, match=r"format 2.*Update"):
        evaluate(tmp_path, GOOD, "--starts", 1)
