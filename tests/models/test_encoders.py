import io
import json

import numpy as np
import pytest
import soundfile
import torch
import transformers as hf
from PIL import Image

import modelprint
from modelprint.media import drawings
from modelprint.media import files as media
from modelprint.models.encoder_loading import open_encoder
from modelprint.models.options import CustomEncoder, LoadOptions, Preprocessing
from modelprint.models.speech_input import front_end

pytestmark = pytest.mark.filterwarnings("ignore:At least one mel filter")

SMALL = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
PATCHES = SMALL | {"image_size": 28, "patch_size": 14}
CROP = {"crop_size": {"height": 28, "width": 28}}
STAGES = {"hidden_sizes": [8, 16], "depths": [1, 1]}
WAVES = SMALL | {
    "conv_dim": [8, 8], "conv_stride": [5, 4], "conv_kernel": [10, 4], "num_conv_pos_embedding_groups": 2,
}  # fmt: skip
WHISPER = {
    "d_model": 16, "max_source_positions": 50, "vocab_size": 8, "pad_token_id": 0,
    **{f"{part}_{key}": value for part in ("encoder", "decoder")
       for key, value in {"layers": 1, "attention_heads": 2, "ffn_dim": 16}.items()},
}  # fmt: skip


def plain():
    return hf.ViTImageProcessorPil(size=28)


def cropping():
    return hf.BitImageProcessorPil(size={"shortest_edge": 33}, **CROP)


def tokens(prefix, *more):
    """Each prefix token, the mean of the patches, then more of the output's fields."""

    def views(model, inputs):
        tower = model.base_model if "For" in type(model).__name__ else model
        output = getattr(model, "vision_model", tower)(inputs)
        hidden = output.last_hidden_state
        first = hidden[:, : max(prefix, 1)].unbind(1)
        return [*first, hidden[:, prefix:].mean(1), *(output[name] for name in more)]

    return views


def projected(model, inputs):
    views = tokens(1, "pooler_output")(model, inputs)
    return [*views, model.visual_projection(views[-1])]


def maps(model, inputs):
    return model.base_model(inputs).last_hidden_state.mean((2, 3))


def unmasked(model, inputs):
    model.config.mask_ratio = 0.0
    return tokens(1)(model, inputs)


def frames(model, inputs):
    return [model.base_model(inputs).last_hidden_state]


# The model, its processor, and the views that its twins must hold for. docs/integrity.md lists these.
ENCODERS = {
    "resnet": lambda: (
        hf.ResNetForImageClassification(hf.ResNetConfig(embedding_size=8, **STAGES)),
        hf.ConvNextImageProcessorPil(size={"shortest_edge": 28}, crop_pct=0.875),
        lambda model, inputs: [maps(model, inputs)],
    ),
    "convnext": lambda: (
        hf.ConvNextForImageClassification(hf.ConvNextConfig(num_stages=2, **STAGES)),
        plain(),
        lambda model, inputs: [maps(model, inputs), model.base_model(inputs).pooler_output],
    ),
    "cvt": lambda: (
        hf.CvtForImageClassification(hf.CvtConfig(embed_dim=[4, 8, 8], num_heads=[1] * 3, depth=[1, 2, 3])),
        plain(),
        lambda model, inputs: [model.base_model(inputs).cls_token_value, maps(model, inputs)],
    ),
    "vit": lambda: (hf.ViTForImageClassification(hf.ViTConfig(**PATCHES)), plain(), tokens(1)),
    "vit with a pooler": lambda: (hf.ViTModel(hf.ViTConfig(**PATCHES)), plain(), tokens(1, "pooler_output")),
    "vit-mae": lambda: (hf.ViTMAEModel(hf.ViTMAEConfig(**PATCHES)), plain(), unmasked),
    "deit": lambda: (hf.DeiTForImageClassificationWithTeacher(hf.DeiTConfig(**PATCHES)), plain(), tokens(2)),
    "dinov2": lambda: (hf.Dinov2Model(hf.Dinov2Config(**PATCHES)), cropping(), tokens(1)),
    "dinov2 with registers": lambda: (
        hf.Dinov2WithRegistersModel(hf.Dinov2WithRegistersConfig(**PATCHES)),
        cropping(),
        tokens(5),
    ),
    "dinov3": lambda: (
        hf.DINOv3ViTModel(hf.DINOv3ViTConfig(**PATCHES, num_register_tokens=4)),
        plain(),
        tokens(5),
    ),
    "dinov3 convnext": lambda: (
        hf.DINOv3ConvNextModel(hf.DINOv3ConvNextConfig(**STAGES)),
        plain(),
        tokens(1),
    ),
    "swin": lambda: (
        hf.SwinModel(
            hf.SwinConfig(
                image_size=28, patch_size=7, embed_dim=8, depths=[1, 1], num_heads=[1, 1], window_size=2
            )
        ),
        plain(),
        tokens(0),
    ),
    "clip": lambda: (
        hf.CLIPModel(hf.CLIPConfig(vision_config=PATCHES, text_config=SMALL, projection_dim=8)),
        hf.CLIPImageProcessorPil(size={"shortest_edge": 28}, **CROP),
        projected,
    ),
    "clip's image tower": lambda: (
        hf.CLIPVisionModelWithProjection(hf.CLIPVisionConfig(**PATCHES, projection_dim=8)),
        cropping(),
        projected,
    ),
    "siglip": lambda: (
        hf.SiglipModel(hf.SiglipConfig(vision_config=PATCHES, text_config=SMALL)),
        plain(),
        tokens(0, "pooler_output"),
    ),
    "wav2vec2": lambda: (
        hf.Wav2Vec2ForCTC(hf.Wav2Vec2Config(**WAVES)),
        hf.Wav2Vec2FeatureExtractor(),
        frames,
    ),
    "hubert": lambda: (
        hf.HubertModel(hf.HubertConfig(**WAVES)),
        hf.Wav2Vec2FeatureExtractor(do_normalize=False),
        frames,
    ),
    "whisper": lambda: (
        hf.WhisperForConditionalGeneration(hf.WhisperConfig(**WHISPER)),
        hf.WhisperFeatureExtractor(chunk_length=1),
        lambda model, inputs: [model.model.encoder(inputs).last_hidden_state],
    ),
    "whisper with a classifier": lambda: (
        hf.WhisperForAudioClassification(hf.WhisperConfig(**WHISPER)),
        hf.WhisperFeatureExtractor(chunk_length=1),
        lambda model, inputs: [model.encoder(inputs).last_hidden_state],
    ),
    "ast": lambda: (
        hf.ASTForAudioClassification(hf.ASTConfig(**SMALL, max_length=36)),
        hf.ASTFeatureExtractor(max_length=36),
        tokens(2, "pooler_output"),
    ),
}


def made(name):
    torch.manual_seed(0)
    model, processor, views = ENCODERS[name]()
    with torch.no_grad():  # tokens and gates often start at zero
        for weight in model.parameters():
            weight += 0.1 * torch.randn_like(weight)
    return model.eval(), processor, views


def saved(parts, folder):
    for part in parts:
        part.save_pretrained(folder)
    return folder


def embed_a_file(source, **stated):
    with open_encoder(source, Preprocessing(**{"seconds": 0.1} | stated), LoadOptions("cpu")) as encoder:
        spec = encoder.spec
        shape = (3, spec.size, spec.size) if spec.modality == "image" else (spec.size,)
        content = media.encode(np.random.default_rng(0).random(shape), spec)
        inputs = torch.tensor(media.decode(content, spec))[None].requires_grad_()
        views = encoder.embed(inputs, encoder.weights)
    sum(view.sin().sum() for view in views).backward()
    assert 0 < inputs.grad.norm() < torch.inf
    return content, views


def processed(processor, content):
    if hasattr(processor, "sampling_rate"):
        wave, rate = soundfile.read(io.BytesIO(content))
        return processor(wave, sampling_rate=rate, return_tensors="pt")[processor.model_input_names[0]]
    return processor(images=Image.open(io.BytesIO(content)), return_tensors="pt")["pixel_values"]


def assert_views(views, expected):
    torch.testing.assert_close(views, [view.flatten(1) for view in expected], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("name", ENCODERS)
def test_a_saved_file_embeds_as_in_the_users_pipeline(name, tmp_path):
    model, processor, expected = made(name)
    content, views = embed_a_file(saved((model, processor), tmp_path))
    assert_views(views, expected(model, processed(processor, content)))


@pytest.mark.parametrize(
    "name", ["vit", "cvt", "clip", "siglip", "whisper", "whisper with a classifier", "ast"]
)
def test_a_loaded_model_has_the_same_views(name):
    model, processor, expected = made(name)
    content, views = embed_a_file((model, processor))
    assert_views(views, expected(model, processed(processor, content)))


@pytest.mark.parametrize("name", ["deit", "dinov2 with registers", "cvt"])
def test_a_stated_pooling_keeps_its_own_views(name):
    model, processor, _ = made(name)
    *first, mean = embed_a_file((model, processor))[1]
    assert_views(embed_a_file((model, processor), pooling="cls")[1], first)
    assert_views(embed_a_file((model, processor), pooling="mean")[1], [mean])


def test_distilled_deit_with_both_its_heads_is_intact(tmp_path):
    model, processor, _ = made("deit")
    drawings.draw(tmp_path, 24, 28)
    settings = {"pairs": 8, "batch": 8, "steps": 80, "epsilon": 0.3, "seed": 0}
    twins = modelprint.twins((model, processor), tmp_path, options=LoadOptions("cpu", "float32"), **settings)

    def classify(content):
        return model(processed(processor, content)).logits.detach().numpy()

    assert modelprint.verify(twins, classify, alpha=0.05, beta=0.05, seed=0).verdict == "intact"


def test_a_pooling_that_cannot_apply_is_refused():
    vector = CustomEncoder(torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(192, 4)), size=8)
    for encoder, pooling in [(made("resnet")[:2], "cls"), (vector, "mean")]:
        with pytest.raises(modelprint.ModelprintError, match=f"--pooling {pooling}"):
            embed_a_file(encoder, pooling=pooling)


def test_dinov3s_own_processor_needs_no_torchvision(tmp_path):
    model, _, expected = made("dinov3")
    scaling = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}
    settings = scaling | {
        "image_processor_type": "DINOv3ViTImageProcessorFast", "size": {"height": 28, "width": 28},
        "crop_size": None, "data_format": "channels_first", "default_to_square": True, "device": None,
        "do_center_crop": None, "do_normalize": True, "do_rescale": True, "do_resize": True, "resample": 2,
        "rescale_factor": 1 / 255, "return_tensors": None,
    }  # fmt: skip
    (saved([model], tmp_path) / "preprocessor_config.json").write_text(json.dumps(settings))
    content, views = embed_a_file(tmp_path)
    assert_views(views, expected(model, processed(hf.ViTImageProcessorPil(size=28, **scaling), content)))


@pytest.mark.parametrize(
    "extractor", [hf.WhisperFeatureExtractor, lambda: hf.WhisperFeatureExtractor(128), hf.ASTFeatureExtractor]
)
def test_front_ends_match_at_full_size_on_tones_and_silence(extractor):
    extractor, time = extractor(), np.arange(17600) / 16000
    tone = 0.4 * np.sin(2 * np.pi * 440 * time) + np.random.default_rng(0).normal(0, 0.004, len(time))
    clips = np.float32([tone * (time < 0.5), tone / 100])
    waves = torch.tensor(clips, requires_grad=True)
    ours = front_end(extractor, len(time), "it")(waves)
    theirs = extractor(list(clips), sampling_rate=16000, return_tensors="pt")[extractor.model_input_names[0]]
    torch.testing.assert_close(ours, theirs, atol=1e-3, rtol=0)
    ours.sum().backward()
    assert waves.grad.isfinite().all()


def test_features_that_we_cannot_follow_are_refused():
    for extractor in (hf.SeamlessM4TFeatureExtractor(), hf.WhisperFeatureExtractor(dither=0.1)):
        with pytest.raises(modelprint.ModelprintError, match="CustomEncoder"):
            front_end(extractor, 1600, "it")
    with pytest.raises(modelprint.ModelprintError, match="lower --seconds"):
        embed_a_file(made("whisper")[:2], seconds=2)


def test_an_encoder_with_random_output_is_refused():
    noisy = CustomEncoder(torch.nn.Conv2d(3, 4, 4), lambda images: torch.dropout(images, 0.1, True), size=8)
    masking = made("vit-mae")[:2]
    for encoder in (noisy, masking):
        with pytest.raises(modelprint.ModelprintError, match="different output each time"):
            embed_a_file(encoder)
    masking[0].config.mask_ratio = 0.0
    embed_a_file(masking)


def test_a_size_that_the_model_rejects_is_named():
    with pytest.raises(modelprint.ModelprintError, match="check --size"):
        embed_a_file(made("vit")[:2], size=64)


class LikeTimm(torch.nn.Module):
    """The two methods that timm's models share. It gives tokens, or a map with its channels last."""

    def __init__(self, has_tokens):
        super().__init__()
        self.has_tokens, self.patches = has_tokens, torch.nn.Conv2d(3, 8, 7, 7)

    def forward_features(self, pixels):
        grid = self.patches(pixels).permute(0, 2, 3, 1)
        return torch.cat([grid.amax((1, 2))[:, None], grid.flatten(1, 2)], 1) if self.has_tokens else grid

    def forward_head(self, hidden, pre_logits=False):
        return hidden[:, 0] if self.has_tokens else hidden.mean((1, 2))

    def forward(self, pixels):
        return self.forward_head(self.forward_features(pixels))


@pytest.mark.parametrize("has_tokens", [True, False])
def test_a_model_with_timms_methods_is_pooled_as_stated(has_tokens):
    wrapper = hf.TimmWrapperPreTrainedModel(hf.TimmWrapperConfig())
    wrapper.timm_model = LikeTimm(has_tokens)
    content, views = embed_a_file((wrapper, plain()), pooling="mean")
    assert_views(views, [wrapper.timm_model.patches(processed(plain(), content)).mean((2, 3))])
    assert len(embed_a_file((wrapper, plain()))[1]) == 1 + has_tokens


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
