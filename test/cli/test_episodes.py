"""`episodes`, `replay`, and `render` of an episode."""

import json

import av
import numpy as np
import pytest
import takes
from cli.inline import run

from realissim import UserError, find_episodes, open_episode
from realissim.recording.episode_folders import change_header


def test_episodes_are_listed_labelled_discarded_restored_and_copied(tmp_path):
    path, out = takes.copied(tmp_path), tmp_path / "elsewhere"
    run("episodes", "label", *path.parent.iterdir(), "--outcome", "failure", "--text", "Tür\nzu")
    run("episodes", "discard", path)
    assert find_episodes(tmp_path) == []
    assert run("episodes", "list", tmp_path).splitlines()[1].split()[1:] == [
        *["0.2", "lead", "3", "failure", "discarded", "Tür", "zu"]
    ]
    with pytest.raises(UserError, match="is no episode"):
        run("episodes", "restore", path.parent)
    run("episodes", "restore", path)
    run("episodes", "copy", path, "--out", out)
    copy = open_episode(*find_episodes(out))
    assert (len(copy), copy.outcome, copy.has_frames) == (6, "failure", True) and out in copy.scene_path.parents
    with pytest.raises(UserError, match="overwritten"):
        run("episodes", "copy", path.parent, "--out", out)

    change_header(copy.path, ending=None, ticks=None, seconds=None, frames=None)  # as after a kill
    (entry,) = json.loads(run("episodes", "list", out, "--json"))
    assert (entry["ticks"], entry["frames"], entry["metadata"]) == (6, 3, {"seed": 3})
    (path / "episode.json").write_text("{")
    listed = run("episodes", "list", tmp_path)
    assert "episode.json is damaged" in listed and "unfinished" in listed


def test_a_film_and_a_rendering_show_the_learnt_colours_from_their_tick_on(tmp_path):
    def blueness(path):
        with av.open(str(path)) as film:
            pictures = [frame.to_ndarray(format="rgb24").astype(int)[:, :400] for frame in film.decode(video=0)]
        return [np.mean(rgb[..., 2] > rgb[..., :2].max(2) + 80) > 0.001 for rgb in pictures]

    run("replay", takes.FORMAT_1, "--out", tmp_path / "a.mp4")
    assert blueness(tmp_path / "a.mp4") == [False, True, True, True]
    with pytest.raises(UserError, match="--overwrite"):
        run("replay", takes.FORMAT_1, "--out", tmp_path / "a.mp4")
    run("render", takes.scene().path, takes.FORMAT_1, "--out", tmp_path)
    assert blueness(tmp_path / "top/color.mp4") == [False, True]
