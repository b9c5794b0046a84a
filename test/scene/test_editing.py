import pytest

from realissim.errors import UserError
from realissim.scene.document import Document
from realissim.scene.editing import write_edited

POSE = {"position": [1, 2, -3], "orientation": [0, 0, 0, 1]}
NUMBERS = {key: [f"{number:.6f}" for number in value] for key, value in POSE.items()}
FLOW = "{position: [1.000000, 2.000000, -3.000000], orientation: [0.000000, 0.000000, 0.000000, 1.000000]}"
BEFORE = """\
# Café lab
cameras:
  "0123":
    image_topic: /a   # the left one

  # about the next
  flow: {image_topic: /b}  # b
  old:
    pose: &guess   # by ruler
      position:
        - 0.1  # x
        - 0.2
        - 0.3
    latency: 1e-2
  ros: {pose: {position: {z: 0, y: 0, x: 0}, orientation: [1, 0, 0, 0]}}
  alias:
    pose: *guess
  blank:
    pose:  # to do
    image_topic: /c"""
AFTER = f"""\
# Café lab
cameras:
  "0123":
    image_topic: /a   # the left one
    pose:
      position: [1.000000, 2.000000, -3.000000]
      orientation: [0.000000, 0.000000, 0.000000, 1.000000]

  # about the next
  flow: {{image_topic: /b, pose: {FLOW}}}  # b
  old:
    pose: &guess   # by ruler
      position:
        - 1.000000  # x
        - 2.000000
        - -3.000000
      orientation: [0.000000, 0.000000, 0.000000, 1.000000]
    latency: 1e-2
  ros: {{pose: {FLOW.replace("[1.000000, 2.000000, -3.000000]", "{z: -3.000000, y: 2.000000, x: 1.000000}")}}}
  alias:
    pose: {FLOW}
  blank:
    pose: {FLOW}  # to do
    image_topic: /c"""
VALUES = {("cameras", name, "pose"): POSE for name in ("0123", "flow", "old", "ros", "alias", "blank")}


@pytest.mark.parametrize(
    ("encoding", "old", "new"),
    [
        ("utf-8", "", ""),
        ("utf-8-sig", "\n", "\r\n"),
        ("utf-16", "\n", "\r\n"),
        ("cp1252", "", ""),
        ("utf-8", "  ", "\t"),
    ],
)
def test_only_the_values_change(tmp_path, encoding, old, new):
    path, before = tmp_path / "scene.yaml", BEFORE.replace(old, new).encode(encoding)
    path.write_bytes(before)
    backups = [write_edited(path, path, VALUES) for _ in range(2)]
    assert path.read_bytes() == AFTER.replace(old, new).encode(encoding)
    assert [backup.name for backup in backups] == ["scene.yaml.bak", "scene.yaml.bak2"]
    assert backups[0].read_bytes() == before


def test_a_value_that_others_share_is_not_changed(tmp_path):
    path = tmp_path / "scene.yaml"
    path.write_text(BEFORE, "utf-8")
    with pytest.raises(UserError, match="alias"):
        write_edited(path, path, {("cameras", "old", "pose"): POSE})
    assert list(tmp_path.iterdir()) == [path] and path.read_text("utf-8") == BEFORE


def test_paths_hold_in_another_folder_and_a_link_stays_one(tmp_path):
    (source := tmp_path / "scene.yaml").write_text(
        "cameras: {a: {latency: 0}}\nrobots: {r: {urdf: package://r/r.urdf}}\nobjects: {o: {mesh: 'my a.obj'}}"
    )
    assert write_edited(source, out := tmp_path / "new/scene.yaml", {("cameras", "a", "pose"): POSE}) is None
    assert Document(out).content == {
        "cameras": {"a": {"latency": "0", "pose": NUMBERS}},
        "robots": {"r": {"urdf": "package://r/r.urdf"}},
        "objects": {"o": {"mesh": "../my a.obj"}},
    }
    (link := tmp_path / "link.yaml").symlink_to(source)
    write_edited(link, link, {("cameras", "a", "pose"): POSE})
    assert link.is_symlink() and Document(source).content["cameras"]["a"]["pose"] == NUMBERS
