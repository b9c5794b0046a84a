"""The group that every command joins."""

import click

from realissim import __version__


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, message="%(prog)s %(version)s")
def commands() -> None:
    """A real-time digital twin for robot labs.

    SCENE is a scene file. RECORDING is a rosbag2 folder, an .mcap or .db3 file, a ROS 1 .bag, an episode
    that kept its frames, or an Embodied Gaussians folder.
    """
