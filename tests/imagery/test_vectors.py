import json

import pytest
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st

from terrablink import Error
from terrablink.files import read_text
from terrablink.imagery.grid import Grid
from terrablink.imagery.vectors import read_layers, require_every_shape, to_pixels

GRID = Grid.of("EPSG:4326", Affine(0.1, 0, 0, 0, -0.1, 10), 100, 100)
TRIANGLE = {"type": "Polygon", "coordinates": [[[1, 1], [2, 1], [2, 2], [1, 1]]]}
FEATURE = {"type": "Feature", "properties": {"name": "Río"}, "geometry": TRIANGLE}
KML = """<?xml version="1.0" encoding="UTF-8"?><kml xmlns="http://www.opengis.net/kml/2.2"><Placemark><name>Río</name>
<Polygon><outerBoundaryIs><LinearRing><coordinates>1,1 2,1 2,2 1,1</coordinates></LinearRing></outerBoundaryIs>
</Polygon></Placemark></kml>"""
ENCODINGS = ["cp1252", "utf-16", "utf-8-sig", "utf-8"]
STARTS = ["id,group\r\nc1,", '"id",', "{", "<", "“Étang” "]
WESTERN = bytes(range(32, 256)).decode("cp1252", "ignore")


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize(("name", "text"), [("a.geojson", json.dumps(FEATURE, ensure_ascii=False)), ("a.kml", KML)])
def test_an_area_in_the_encodings_of_windows(tmp_path, name, text, encoding):
    (tmp_path / name).write_bytes(text.encode(encoding))
    (layer,) = read_layers(tmp_path / name)
    (shape,) = to_pixels(layer.shapes, layer.crs, GRID)
    assert shape.bounds == pytest.approx((10, 80, 20, 90))


@pytest.mark.parametrize("fault", [{"type": "Faeture"}, {"geometry": TRIANGLE | {"type": "Poligon"}}])
def test_an_area_is_never_read_with_a_part_missing(tmp_path, fault):
    (tmp_path / "a.json").write_text(json.dumps({"type": "FeatureCollection", "features": [FEATURE, FEATURE | fault]}))
    with pytest.raises(Error, match=r"a\.json, feature 2"):
        require_every_shape(read_layers(tmp_path / "a.json")[0], "a.json")


@given(st.lists(st.sampled_from(WESTERN), max_size=6), st.text(), st.sampled_from(ENCODINGS), st.sampled_from(STARTS))
def test_short_texts_are_read_as_they_were_written(tmp_path, western, any_text, encoding, start):
    # Side by side, two letters of Windows-1252 can also be one of UTF-8.
    text = start + (" ".join(western) if encoding == "cp1252" else any_text)
    (tmp_path / "a.csv").write_bytes(text.encode(encoding))
    assert read_text(tmp_path / "a.csv") == text
