"""A small STAC API on loopback, with simulated scenes. It gives pages of two and ignores every condition.

It runs in a thread of the test's process, which is safe because GDAL never asks it: the scenes' files are in a
`range_server.Bucket`.
"""

import json
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.parse import urlsplit

import numpy as np
import shapely
from affine import Affine
from rasterio import warp

import scenes

COLLECTION = "simulated"
SCALE, OFFSET = 2e-4, -0.2
SIDE_PX = 256


def lon_lat_box(top, left, bottom, right, place=scenes.UTM):
    (west, north), (east, south) = (place["transform"] @ corner for corner in ((left, top), (right, bottom)))
    return shapely.box(*warp.transform_bounds(place["crs"], "EPSG:4326", west, south, east, north))


AREA = lon_lat_box(50, 130, 130, 210)


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self, status, body=b""):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        server, path = self.server, urlsplit(self.path).path
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "{}")
        server.requests.append(self.path)
        if status := server.refusal(self):
            return self.answer(status)
        if (document := server.document(path, asked)) is None:
            return self.answer(404)
        return self.answer(200, json.dumps(document).encode())

    do_POST = do_GET


class Server(ThreadingHTTPServer):
    def __init__(self, bucket):
        super().__init__(("127.0.0.1", 0), Handler)
        self.bucket, self.folder, self.items, self.requests = bucket, bucket.folder, [], []
        self.address = f"http://127.0.0.1:{self.server_port}/api/stac/v1"
        self.refusal = lambda request: None
        self.tokens = []  # each is given once

    def document(self, path, asked):
        if path == f"/api/sas/v1/token/{COLLECTION}" and self.tokens:
            return {"token": f"sig={self.tokens.pop(0)}", "msft:expiry": "2999-01-01T00:00:00Z"}
        common = {"stac_version": "1.0.0", "id": COLLECTION, "description": "Simulated"}
        search = {"href": f"{self.address}/search", "method": "POST", "type": "application/geo+json"}
        match path.removeprefix("/api/stac/v1").strip("/"):
            case "":
                kinds = [f"https://api.stacspec.org/v1.0.0/{kind}" for kind in ("core", "item-search", "collections")]
                return common | {"type": "Catalog", "conformsTo": kinds, "links": [search | {"rel": "search"}]}
            case "collections":
                extent = {"spatial": {"bbox": [AREA.bounds]}, "temporal": {"interval": [[None, None]]}}
                only = common | {"type": "Collection", "license": "other", "extent": extent, "links": []}
                return {"collections": [only], "links": []}
            case "search":
                skip = asked.get("skip", 0)
                links = [search | {"rel": "next", "body": {"skip": skip + 2}}] if skip + 2 < len(self.items) else []
                return {"type": "FeatureCollection", "features": self.items[::-1][skip : skip + 2], "links": links}
        return None

    def publish(self, month, *, changed=False, cloud=1, name="scene-{}", root=None, place=scenes.UTM, **properties):
        """A file for each band, and a mask of half their resolution. Gives the reflectances."""
        name = name.format(f"2024{month:02}15")
        image = scenes.later(scenes.planted(scenes.ground()) if changed else scenes.ground(), month)
        stored = ((image / 1e4 - OFFSET) / SCALE).round()
        assets = {}
        for key, plane in zip(scenes.BANDS, stored, strict=True):
            file = self.folder / f"bucket/{name}/{key}.tif"
            scenes.write(file, plane, place=place, tiled=True, blockxsize=64, blockysize=64)
            assets[key] = {"raster:bands": [{"scale": SCALE, "offset": OFFSET, "nodata": 0}]}
        coarse = place | {"transform": place["transform"] @ Affine.scale(2)}
        scenes.write(self.folder / f"bucket/{name}/scl.tif", np.full((SIDE_PX // 2,) * 2, 4), "uint8", place=coarse)
        assets |= {"scl": {}, "visual": {}, "aot": {}, "red-jp2": {}}
        for key, asset in assets.items():
            asset |= {"href": f"{root or f'{self.bucket.address}/bucket'}/{name}/{key}.tif", "roles": ["data"]}
        (self.folder / f"bucket/{name}/small.jpg").write_bytes(b"picture")
        assets["thumbnail"] = {"href": f"{self.bucket.address}/bucket/{name}/small.jpg", "roles": ["thumbnail"]}
        footprint = lon_lat_box(0, 0, SIDE_PX, SIDE_PX, place)
        properties |= {"datetime": f"2024-{month:02}-15T10:00:00Z", "eo:cloud_cover": cloud}
        item = {"type": "Feature", "stac_version": "1.0.0", "id": name, "collection": COLLECTION, "links": []}
        extent = {"geometry": shapely.geometry.mapping(footprint), "bbox": footprint.bounds}
        self.items.append(item | extent | {"properties": properties, "assets": assets})
        return stored * SCALE + OFFSET


@contextmanager
def serving(bucket):
    with Server(bucket) as server:
        Thread(target=server.serve_forever, kwargs={"poll_interval": 0.02}, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def sign_in_to_s3(monkeypatch, bucket):
    """Makes the bucket's server stand for S3. Gives what marks a scene's reads as billed."""
    monkeypatch.setenv("AWS_ENDPOINT_URL", bucket.address)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "simulated")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "simulated")
    for name in ("AWS_S3_ENDPOINT", "AWS_ENDPOINT_URL_S3", "AWS_REQUEST_PAYER", "AWS_NO_SIGN_REQUEST"):
        monkeypatch.delenv(name, raising=False)
    return {"root": "s3://bucket", "storage:requester_pays": True}


def write_places(path, places):
    """A GeoJSON file of (name, shape) pairs in longitude and latitude."""
    features = [
        {"type": "Feature", "properties": {"kind": "mine", "name": name}, "geometry": shapely.geometry.mapping(shape)}
        for name, shape in places
    ]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path
