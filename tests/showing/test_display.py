"""Tables, widgets and the hex view: they react, and text stays text."""

import course_utils as cu
from course_utils.showing import plots

import ipywidgets
import matplotlib
import pytest
from matplotlib import font_manager

MARKUP = "<b>猫</b>"


@pytest.fixture
def shown(monkeypatch):
    bundles = []
    monkeypatch.setattr("IPython.display.display", lambda bundle, raw: bundles.append(bundle))
    return bundles


def test_a_table_keeps_text_as_text():
    table = cu.table([{MARKUP: MARKUP, "version": "1.10"}])
    assert "<b>" not in table._repr_html_()
    assert str(table).split()[-2:] == [MARKUP, "1.10"]


def test_the_hex_view_splits_a_field_into_tag_length_and_value():
    view = cu.hex_view(b"\x12\x02me", [(1, (0, 1, 2, 4), MARKUP)])
    assert str(view).split() == ["12", "02", "6d", "65", MARKUP]
    assert ">6d 65</span>" in view._repr_html_()
    assert "<b>" not in view._repr_html_()


def test_explore_follows_its_control_and_leaves_a_still(shown):
    slider = ipywidgets.IntSlider(2)
    cu.explore(lambda n: f"{MARKUP} {10 // n}", n=slider)
    assert shown[0]["text/plain"] == f"{MARKUP} 5"
    assert "<b>" not in shown[0]["text/html"] and "With n = 2:" in shown[0]["text/html"]

    identity = shown[0]["application/vnd.jupyter.widget-view+json"]["model_id"]
    panel = ipywidgets.widget_serialization["from_json"](f"IPY_MODEL_{identity}", None)
    slider.value = 1
    assert " 10</pre>" in panel.children[-1].value
    slider.value = 0
    assert "ZeroDivisionError" in panel.children[-1].value


def test_attempt_records_both_outcomes():
    assert (cu.attempt(int, "11", base=2).value, str(cu.attempt(int, "1"))) == (3, "ok")
    assert not cu.attempt(int, "x")
    assert str(cu.attempt(int, "x")) == "ValueError"


def test_a_timeline_gives_overlapping_work_separate_lanes():
    spans = [("model", 1, 3), ("decode", 0, 1), ("model", 3, 4), ("model", 2, 5), ("decode", 1, 2)]
    assert plots._lanes(spans) == {
        "decode 1": [(0, 1), (1, 2)],
        "model 1": [(1, 3), (3, 4)],
        "model 2": [(2, 5)],
    }


def test_dollar_signs_are_text(monkeypatch):
    pictures = []
    monkeypatch.setattr("IPython.display.display", pictures.append)
    cu.plot_bars({"$b^$": 1}, "$b^$", line=("$b^$", 2), title="$b^$")
    assert "$b^$" in pictures[0].alt


@pytest.mark.filterwarnings("error")  # Matplotlib warns of each letter that it draws as a box
def test_letters_come_from_any_installed_font_that_has_them(monkeypatch):
    """The letter is in a font that comes with Matplotlib, so that no other has to be installed."""
    bundled = font_manager.findSystemFonts(f"{matplotlib.get_data_path()}/fonts/ttf")
    monkeypatch.setattr(
        font_manager, "findSystemFonts", lambda: [f for f in bundled if "STIX" in f]
    )
    pictures = []
    monkeypatch.setattr("IPython.display.display", pictures.append)
    cu.plot_bars({"\U0001d49c": 1}, "\U0001d49c")
    cu.show_photos(["cat"], ["\U0001d49c"])
    assert len(pictures) == 2
