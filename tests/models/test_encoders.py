import io
import json

import numpy as np
import pytest
import soundfile
import torch
import transformers as hf
from PIL import Image

from modelprint.media import files as media
from modelprint.models.encoder_loading import open_encoder
from modelprint.models.options import LoadOptions, Preprocessing

SMALL = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
PATCHES = SMALL | {"image_size": 28, "patch_size": 14}
CROP = {"crop_size": {"height": 28, "width": 28}}
IMAGE_MODELS = {
    "resnet": lambda: (
        hf.ResNetForImageClassification(
            hf.ResNetConfig(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1])
        ),
        hf.ConvNextImageProcessorPil(size={"shortest_edge": 28}, crop_pct=0.875),
    ),
    "vit": lambda: (hf.ViTForImageClassification(hf.ViTConfig(**PATCHES)), hf.ViTImageProcessorPil(size=28)),
    "dinov2": lambda: (
        hf.Dinov2Model(hf.Dinov2Config(**PATCHES)),
        hf.BitImageProcessorPil(size={"shortest_edge": 33}, **CROP),
    ),
    "clip": lambda: (
        hf.CLIPModel(hf.CLIPConfig(vision_config=PATCHES, text_config=SMALL)),
        hf.CLIPImageProcessorPil(size={"shortest_edge": 28}, **CROP),
    ),
}


def saved(parts, folder):
    for part in parts:
        part.save_pretrained(folder)
    return folder


def embed_a_file(folder):
    with open_encoder(folder, Preprocessing(seconds=0.1), LoadOptions("cpu")) as encoder:
        spec = encoder.spec
        shape = (3, spec.size, spec.size) if spec.modality == "image" else (spec.size,)
        content = media.encode(np.random.default_rng(0).random(shape), spec)
        return content, encoder.embed(torch.tensor(media.decode(content, spec))[None], encoder.weights)


@pytest.mark.parametrize("name", IMAGE_MODELS)
def test_a_saved_png_embeds_as_in_the_users_pipeline(name, tmp_path):
    model, processor = IMAGE_MODELS[name]()
    content, views = embed_a_file(saved((model.eval(), processor), tmp_path))
    tower = model.vision_model if name == "clip" else model.base_model
    output = tower(**processor(images=Image.open(io.BytesIO(content)), return_tensors="pt"))
    expected = output.pooler_output.flatten(1) if name == "resnet" else output.last_hidden_state[:, 0]
    torch.testing.assert_close(views[0], expected, atol=1e-4, rtol=1e-4)
    assert len(views) == {"resnet": 1, "clip": 3}.get(name, 2)


def test_a_saved_wav_embeds_as_in_the_users_pipeline(tmp_path):
    config = hf.Wav2Vec2Config(
        **SMALL, conv_dim=[8, 8], conv_stride=[5, 4], conv_kernel=[10, 4], num_conv_pos_embedding_groups=2
    )
    model, extractor = hf.Wav2Vec2ForCTC(config).eval(), hf.Wav2Vec2FeatureExtractor()
    content, (frames,) = embed_a_file(saved((model, extractor), tmp_path))
    wave, rate = soundfile.read(io.BytesIO(content))
    expected = model.base_model(**extractor(wave, sampling_rate=rate, return_tensors="pt")).last_hidden_state
    torch.testing.assert_close(frames, expected.flatten(1), atol=1e-4, rtol=1e-4)


def test_a_language_model_is_not_an_encoder(folders, refused, tmp_path):
    assert "neither images nor" in refused(
        "twins", folders["base"], "--samples", tmp_path, "-o", tmp_path / "a.mpf"
    )


@pytest.mark.parametrize("architecture", ["test_resnet", "test_vit"])
def test_a_timm_checkpoint_sees_a_saved_file_as_timm_does(architecture, tmp_path):
    timm = pytest.importorskip("timm")
    model = timm.create_model(architecture).eval()
    timm.models._hub.save_for_hf(model, tmp_path, safe_serialization=True)
    config = json.loads((tmp_path / "config.json").read_text())
    config.pop("model_args", None)  # published checkpoints have none, and transformers trips over them
    (tmp_path / "config.json").write_text(json.dumps(config))
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    with open_encoder(tmp_path, Preprocessing(), LoadOptions("cpu")) as encoder:
        picture = media.to_image(torch.rand(3, encoder.spec.size, encoder.spec.size).numpy())
        views = encoder.embed(torch.tensor(media.from_image(picture))[None], encoder.weights)
    theirs = model.forward_head(model.forward_features(transform(picture)[None]), pre_logits=True)
    assert any(torch.allclose(view, theirs, atol=1e-4) for view in views)
