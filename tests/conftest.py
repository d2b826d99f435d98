import pytest
from hypothesis import HealthCheck, settings

from segtool.cli.main import main

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=25, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def cli(capsys):
    """Runs a command line in this process, checks its exit status, and returns what it printed."""

    def run(*arguments, status=0):
        words = [
            word
            for argument in arguments
            for word in (argument.split() if isinstance(argument, str) else [str(argument)])
        ]
        if words[0] not in ("evaluate", "report") and "-j" not in words:
            words += ["-j", "1"]
        capsys.readouterr()
        code = main(words)
        printed = capsys.readouterr()
        assert code == status, printed.err
        assert "Traceback" not in printed.err
        assert "unexpected" not in printed.err
        return printed.out + printed.err

    return run
