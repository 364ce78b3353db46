"""The user's text stays text."""

from xml.etree import ElementTree

from hypothesis import given
from hypothesis import strategies as st

from terrablink.formats.text import escape_formula, load_template, unescape_formula


@given(st.text("'=+-@ \t\ra1"))
def test_no_cell_is_a_formula_and_every_cell_comes_back(text):
    cell = escape_formula(text)
    assert not cell.lstrip().startswith(("=", "+", "-", "@"))
    assert unescape_formula(cell) == text


def test_markup_and_control_characters_leave_a_style_well_formed():
    qml = load_template("layer-style.qml").render(
        categories=[('"/><b>&\x07', (1, 2, 3))], fill_alpha=0, geometry_type="Polygon", field="group"
    )
    assert ElementTree.fromstring(qml).find(".//category").get("value") == '"/><b>&\ufffd'
