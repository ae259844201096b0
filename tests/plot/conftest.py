from itertools import combinations

import pytest


@pytest.fixture(autouse=True)
def _figures():
    pyplot = pytest.importorskip("matplotlib.pyplot")
    pyplot.switch_backend("agg")
    yield
    pyplot.close("all")


@pytest.fixture
def legible(monkeypatch):
    """Draw a figure, check that all its words are whole and apart, and return them."""
    from matplotlib.text import Text

    def legible(ax):
        figure = ax.figure
        drawn = {}
        draw = Text.draw
        figure.canvas.draw()

        def record(text, renderer):
            if text.get_visible() and text.get_text():
                drawn[text] = text.get_window_extent(renderer).padded(-0.5)
            draw(text, renderer)

        figure.set_layout_engine("none")
        with monkeypatch.context() as patch:
            patch.setattr(Text, "draw", record)
            figure.canvas.draw()
        for text, box in drawn.items():
            assert all(figure.bbox.contains(*corner) for corner in box.corners()), text
            assert text.get_fontsize() >= 8
        for a, b in combinations(drawn, 2):
            assert not drawn[a].overlaps(drawn[b]), (a, b)
        assert not ax.axison or (ax.get_xlabel() and ax.get_ylabel())
        return [text.get_text() for text in drawn]

    return legible
