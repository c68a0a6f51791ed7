import numpy as np
import pytest
from helpers import SEED


def pytest_terminal_summary(terminalreporter):
    terminalreporter.write_line(f"STREAMLWR_SEED={SEED}")


@pytest.fixture
def rng():
    return np.random.default_rng(SEED)
