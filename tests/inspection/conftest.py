import matplotlib.pyplot as plt
import pytest


@pytest.fixture(autouse=True)
def offscreen_figures():
    plt.switch_backend("agg")
    yield
    plt.close("all")
