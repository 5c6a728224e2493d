"""Loading the pretrained models, and their arithmetic. `.ci/lowest` runs these on old releases too."""

import shutil
from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import replace

from groundmem.curate import Task, calibrate
from groundmem.errors import Error
from groundmem.logs import find_log, read_log
from groundmem.models import owl, pretrained
from groundmem.models.dinov2 import PatchEncoder

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

IMAGE = np.random.default_rng(0).integers(0, 256, (90, 160, 3), np.uint8)


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    """A folder with a small OWLv2 of random weights."""
    folder = tmp_path_factory.mktemp("owlv2")
    tower = {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}
    vision = tower | {"image_size": 160, "patch_size": 16}
    torch.manual_seed(0)
    config = transformers.Owlv2Config(text_config=tower, vision_config=vision, projection_dim=64)
    model = transformers.Owlv2ForObjectDetection(config)
    for weight in model.box_head.parameters():  # Boxes then stay near their patches.
        torch.nn.init.normal_(weight, std=0.05)
    model.save_pretrained(folder)
    pretrained.load_tokenizer(owl.DEFAULT).save_pretrained(folder)
    return str(folder)


@pytest.fixture
def detect(tiny, monkeypatch):
    """The small model's detections in the given arithmetic."""

    def detect(arithmetic, image=IMAGE):
        monkeypatch.setattr(pretrained, "has_bfloat16", lambda: arithmetic == "bfloat16")
        return owl.OwlDetector(tiny, "cpu").detect(image, ["box"])

    return detect


def test_the_real_models_judge_a_video(tmp_path):
    shutil.copy(files("groundmem") / "sim/samples/1-good/front.mp4", tmp_path)
    (episode,) = read_log(tmp_path)
    robot = replace(calibrate(find_log(tmp_path)).robot, detector=owl.DEFAULT)

    def success(instruction):
        progress = Task(robot, instruction).begin(episode)
        progress.replay(episode.frames(robot))
        assert not progress.faults
        return progress.success

    assert success("put the apple on the plate") is True
    assert success("put the hammer on the plate") is not True


def test_the_detector_gives_every_box_that_transformers_does(tiny, detect):
    square = np.vstack([IMAGE, IMAGE[:70]])
    mean, spread = transformers.image_utils.OPENAI_CLIP_MEAN, transformers.image_utils.OPENAI_CLIP_STD
    pixels = torch.tensor((square / 255 - mean) / spread).permute(2, 0, 1)[None].float()
    tokens = pretrained.load_tokenizer(tiny)(["box"], return_tensors="pt")
    with torch.inference_mode():
        stock = transformers.Owlv2ForObjectDetection.from_pretrained(tiny)(pixel_values=pixels, **tokens)
    corners = transformers.image_transforms.center_to_corners_format(stock.pred_boxes[0])
    assert np.allclose(detect("float", square).boxes, corners.clip(0, 1), atol=1e-3)


def test_owlv2_sees_a_wide_image_padded_to_a_square(detect):
    wide = detect("float")
    square = detect("float", np.vstack([IMAGE, np.full((70, 160, 3), 128, np.uint8)]))
    assert np.allclose(wide.scores, square.scores)
    assert np.allclose(wide.boxes * (160, 90, 160, 90), (square.boxes * 160).clip(0, (160, 90, 160, 90)))


@pytest.fixture
def encode(monkeypatch):
    """An image's patches in the given arithmetic."""

    def encode(arithmetic):
        monkeypatch.setattr(pretrained, "has_bfloat16", lambda: arithmetic == "bfloat16")
        return PatchEncoder("cpu").encode(IMAGE)

    return encode


def test_patches_in_bfloat16_come_close_to_floats(encode):
    assert 0.999 < (encode("bfloat16") * encode("float")).sum(axis=2).mean() < 0.999999


def test_the_detector_rounds_only_its_products(detect):
    exact = detect("float").scores
    assert 0 < np.abs(detect("bfloat16").scores - exact).max() < 0.005 * np.ptp(exact)


def test_a_torch_that_transformers_turns_down_is_named(tiny, monkeypatch):
    monkeypatch.setattr("transformers.is_torch_available", lambda: False)
    with pytest.raises(Error, match="cannot use torch"):
        owl.OwlDetector(tiny)


@pytest.mark.parametrize("kept", [[], ["tokenizer_config.json"], ["tokenizer_config.json", "vocab.json"]])
def test_a_tokenizer_that_lacks_files_is_refused(tiny, tmp_path, kept):
    for file in Path(tiny).iterdir():
        if file.name in ["config.json", *kept]:
            shutil.copy(file, tmp_path)
    with pytest.raises(Error, match="Cannot load the model"):
        pretrained.load_tokenizer(str(tmp_path))
