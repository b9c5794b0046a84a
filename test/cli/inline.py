"""Runs the command line in this process, which spares a start. A `UserError` is raised as it is."""

from click.testing import CliRunner

from realissim.cli.commands import commands


def run(*arguments):
    done = CliRunner().invoke(commands, [str(word) for word in arguments], catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.output
