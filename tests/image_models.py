"""Tiny image models and segmenting models with random weights, a hub on loopback, and simulated fine imagery."""

import hashlib
import http.server
import json
import os
import threading
from contextlib import contextmanager, nullcontext
from unittest import mock

import cv2
import numpy as np
import pytest
from affine import Affine

import scenes
from terrablink.embeddings import model

needs_extra = pytest.mark.skipif(
    not (model.is_installed() or os.environ.get("TERRABLINK_TEST_VISION")), reason="the vision extra is not installed"
)

FINE = {"crs": "EPSG:32618", "transform": Affine(0.5, 0, 440_000, 0, -0.5, 4_177_000)}
ROOFS = [(50, 60), (60, 190), (170, 90), (200, 200)]
ROOF_PX = 25
COMMIT = "1" * 40


def tiny(folder, kind="dinov2", seed=0, patch_px=14):
    import torch
    import transformers

    torch.manual_seed(seed)
    shape = {"hidden_size": 48, "num_hidden_layers": 3, "num_attention_heads": 2, "intermediate_size": 48}
    config = transformers.AutoConfig.for_model(kind, patch_size=patch_px, image_size=4 * patch_px, **shape)
    return _save(folder, config)


def tiny_segmenter(folder, kind="sam2", seed=0):
    """It sees 128 px. Its masks are noise, but the same noise every time."""
    import torch
    import transformers

    torch.manual_seed(seed)
    if kind == "sam":
        vision = {"hidden_size": 16, "output_channels": 32, "num_hidden_layers": 1, "num_attention_heads": 1}
        vision |= {"image_size": 128, "num_pos_feats": 16, "mlp_dim": 16, "global_attn_indexes": [0]}
    else:
        backbone = {"hidden_size": 8, "embed_dim_per_stage": [8, 16, 32, 64], "blocks_per_stage": [1, 1, 1, 1]}
        backbone |= {"image_size": [128, 128], "global_attention_blocks": [], "model_type": "sam2_hiera_det_model"}
        vision = {"backbone_config": backbone, "backbone_channel_list": [64, 32, 16, 8], "fpn_hidden_size": 32}
        vision |= {"backbone_feature_sizes": [[32, 32], [16, 16], [8, 8]]}
    config = transformers.AutoConfig.for_model(
        kind,
        vision_config=vision,
        prompt_encoder_config={"hidden_size": 32, "image_size": 128},
        mask_decoder_config={"hidden_size": 32, "mlp_dim": 32, "num_attention_heads": 2, "iou_head_hidden_dim": 16},
        initializer_range=0.2,
    )
    return _save(folder, config)


class _Colours(np.ndarray):
    """A picture with a cell for each logit. A token's features are its mean colour."""

    def read_features(self):
        return cv2.resize(np.float32(self), None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA).transpose(2, 0, 1)


class FloodingNetwork:
    """Stands in for a segmenting model's network. A thing is the ground of one colour that is joined to a point.

    Its score is how much it stands out, so a planted roof beats the ground that the other date shows there.
    """

    side_px = 512

    def __init__(self):
        self.gate = threading.Event()
        """Encoding waits for it."""
        self.gate.set()
        self.encoded = 0

    def limit_threads(self, count):
        return nullcontext()

    def encode(self, picture):
        self.gate.wait()
        self.encoded += 1
        return cv2.resize(picture, None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA).view(_Colours)

    def decode(self, cells, batch, *, several):
        cells, logits, scores = np.asarray(cells), [], []
        for at, window in enumerate(batch.windows):
            colours = cells[window.top * 4 : window.bottom * 4, window.left * 4 : window.right * 4].astype(int)
            points = batch.points[at] if batch.points.size else [batch.bounds[at].reshape(2, 2).mean(axis=0)]
            mask = np.zeros(colours.shape[:2], bool)
            for point, is_inside in zip(points, [*batch.are_inside[at], True], strict=False):
                col, row = np.clip(point // 4, 0, np.array(mask.shape[::-1]) - 1).astype(int)
                alike = abs(colours - colours[row, col]).max(axis=2) < 40
                _, parts = cv2.connectedComponents(alike.view(np.uint8), connectivity=4)
                mask[parts == parts[row, col]] = is_inside
            contrast = abs(colours[mask].mean(axis=0) - np.median(cells, axis=(0, 1))).max() if mask.any() else 0
            logits.append([np.where(mask, 8, -8)] * (3 if several else 1))
            scores.append([min(contrast / 100, 1)] * (3 if several else 1))
        return np.array(logits, np.float32), np.array(scores)


def colour_segmenter(monkeypatch):
    """Makes every segmenting model that this process loads flood by colour. It must still be a real one's files."""
    from terrablink.embeddings import network, segmenter

    flooding = FloodingNetwork()
    monkeypatch.setattr(network, "SegmentingNetwork", lambda _: flooding)
    monkeypatch.setattr(segmenter, "_load", segmenter.Segmenter)
    return flooding


def _save(folder, config):
    import transformers

    transformers.AutoModel.from_config(config).save_pretrained(folder)
    (folder / model.PREPROCESSING).write_text(json.dumps({"image_mean": [0.5] * 3, "image_std": [0.25] * 3}))
    return folder


def roofed(image, places=ROOFS):
    for at in places:
        image = scenes.planted(image, at, scenes.ODD, ROOF_PX)
    return image


def pair(folder, size=256):
    return scenes.save(folder, scenes.ground(size), scenes.later(roofed(scenes.ground(size))), place=FINE)


def row_col(cue):
    return scenes.row_col(cue, FINE["transform"])


def roof_of(cue):
    """The number of the roof on which a cue lies, or None."""
    apart_px = abs(row_col(cue) - np.array(ROOFS)).max(axis=1)
    return int(apart_px.argmin()) if apart_px.min() <= ROOF_PX / 2 + 2 else None


@contextmanager
def hub(models, cache):
    """Serves each folder in `models` as owner/FOLDER, to a client with an empty cache. Gives a list of the requests."""
    from huggingface_hub import constants

    requests = []

    class Hub(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            requests.append((self.command, self.path))
            _, _, name, _, _, file = self.path.split("/")
            path = models / name / file
            data = path.read_bytes() if path.is_file() else b""
            self.send_response(200 if data else 404)
            if not data:
                self.send_header("X-Error-Code", "EntryNotFound" if path.parent.is_dir() else "RepoNotFound")
            self.send_header("X-Repo-Commit", COMMIT)
            self.send_header("ETag", hashlib.sha256(data).hexdigest())
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            return data

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.02}, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        template = address + "/{repo_id}/resolve/{revision}/{filename}"
        here = {"ENDPOINT": address, "HUGGINGFACE_CO_URL_TEMPLATE": template, "HF_HUB_CACHE": str(cache)}
        for_children = {"HF_ENDPOINT": address, "HF_HUB_CACHE": str(cache), "no_proxy": "127.0.0.1"}
        with mock.patch.multiple(constants, **here), mock.patch.dict(os.environ, for_children):
            try:
                yield requests
            finally:
                server.shutdown()
