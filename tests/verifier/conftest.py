import cv2
import numpy as np
import pytest

from groundmem.verifiers.learned.head import Head


class Thumbnails:
    """An encoder that needs no download: an image is its 4 by 4 thumbnail."""

    name = "thumbnails"
    width = 6 * 48 + 18

    def __init__(self):
        self.images = 0

    def encode(self, images):
        self.images += len(images)
        return np.float32([cv2.resize(i, (4, 4), interpolation=cv2.INTER_AREA).ravel() / 255 for i in images])

    def encode_text(self, text):
        return np.full(48, len(text) / 50, np.float32)


@pytest.fixture
def encoder():
    return Thumbnails()


@pytest.fixture
def head():
    """Makes a head that believes everything equally."""

    def make(belief=0.9, encoder="thumbnails", delay=1.0):
        weights = {}
        for layer, shape in enumerate([(512, Thumbnails.width), (128, 512), (2, 128)]):
            weights[f"{layer}.weight"] = np.zeros(shape, np.float32)
            weights[f"{layer}.bias"] = np.zeros(shape[0], np.float32)
        weights["2.bias"][1] = np.log(belief / (1 - belief))
        return Head(weights, encoder, delay)

    return make


@pytest.fixture(scope="session")
def collected(cli, tmp_path_factory):
    folder = tmp_path_factory.mktemp("events")
    done = cli("verifier", "collect", "--out", folder, "--episodes", 2, "--task", "BinFill", "--faults", 0.4)
    assert done.returncode == 0, done.stderr
    return folder
