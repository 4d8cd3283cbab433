import shlex

from click.testing import CliRunner

from cvsdk.cli.main import main


def cvsdk(line, status=0, **options):
    """Runs a command in this process, and checks its exit status."""
    result = CliRunner().invoke(main, shlex.split(line), catch_exceptions=False, **options)
    assert result.exit_code == status, result.output
    return result
