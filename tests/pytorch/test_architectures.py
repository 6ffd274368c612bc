"""Whole architectures, made small, give PyTorch's gradients and losses."""

import pytest
import torch
import torchvision
import transformers
from compare import assert_gradients_match, assert_losses_match, export
from torch import nn

BATCH, WORDS, CLASSES = 3, 37, 5


class OwnLoss(nn.Module):
    """Gives a Transformers model its inputs by name, and returns its loss."""

    def __init__(self, net, names):
        super().__init__()
        self.net = net
        self.names = list(names)

    def forward(self, *inputs):
        return self.net(**dict(zip(self.names, inputs, strict=True))).loss


def with_loss(net, **inputs):
    return OwnLoss(net, inputs).eval(), inputs


def tokens(length):
    return torch.randint(2, WORDS, (BATCH, length))


def padding_mask(length):
    return (torch.arange(length) < torch.tensor([[length], [length - 2], [3]])).long()


def classes():
    return torch.randint(CLASSES, (BATCH,))


def t5():
    """An encoder and a decoder, with learned position biases, gated GELU and tied embeddings."""
    config = transformers.T5Config(
        vocab_size=WORDS,
        d_model=16,
        d_kv=4,
        d_ff=24,
        num_layers=2,
        num_heads=2,
        feed_forward_proj="gated-gelu",
        attn_implementation="eager",
        decoder_start_token_id=0,
        use_cache=False,
    )
    net = transformers.T5ForConditionalGeneration(config)
    return with_loss(net, input_ids=tokens(7), attention_mask=padding_mask(7), labels=tokens(5))


def whisper():
    """One-dimensional convolutions and cross-attention."""
    config = transformers.WhisperConfig(
        vocab_size=WORDS,
        num_mel_bins=6,
        d_model=16,
        encoder_layers=1,
        decoder_layers=1,
        encoder_attention_heads=2,
        decoder_attention_heads=2,
        encoder_ffn_dim=24,
        decoder_ffn_dim=24,
        max_source_positions=8,
        max_target_positions=8,
        pad_token_id=0,
        bos_token_id=1,
        eos_token_id=1,
        decoder_start_token_id=1,
        use_cache=False,
    )
    net = transformers.WhisperForConditionalGeneration(config).requires_grad_()
    return with_loss(
        net, input_features=torch.randn(BATCH, 6, 16), decoder_input_ids=tokens(5), labels=tokens(5)
    )


def swin():
    """Shifted windows, with padding, rolls and a gathered position bias."""
    net = torchvision.models.SwinTransformer(
        patch_size=[2, 2],
        embed_dim=8,
        depths=[2, 1],
        num_heads=[2, 2],
        window_size=[3, 3],
        num_classes=CLASSES,
    )
    return net.eval(), {"images": torch.randn(BATCH, 3, 16, 16)}


def convnext():
    """Depthwise convolutions, and layer norms in both layouts."""
    config = transformers.ConvNextConfig(
        num_stages=2,
        hidden_sizes=[8, 12],
        depths=[1, 1],
        num_labels=CLASSES,
        layer_scale_init_value=1.0,
    )
    net = transformers.ConvNextForImageClassification(config)
    return with_loss(net, pixel_values=torch.randn(BATCH, 3, 16, 16), labels=classes())


def mobilenet():
    """Hard activations, squeeze-and-excitation, and batch norm in training mode."""
    block = torchvision.models.mobilenetv3.InvertedResidualConfig
    blocks = [block(8, 3, 16, 8, True, "RE", 1, 1, 1), block(8, 5, 24, 16, True, "HS", 2, 1, 1)]
    net = torchvision.models.MobileNetV3(blocks, 16, num_classes=CLASSES, dropout=0)
    return net.train(), {"images": torch.randn(BATCH, 3, 16, 16)}


def segformer():
    """Strided attention, and bilinear resizing in the head and before the loss."""
    config = transformers.SegformerConfig(
        num_encoder_blocks=2,
        depths=[1, 1],
        sr_ratios=[2, 1],
        hidden_sizes=[8, 12],
        patch_sizes=[3, 3],
        strides=[2, 2],
        num_attention_heads=[1, 2],
        mlp_ratios=[2, 2],
        decoder_hidden_size=8,
        num_labels=CLASSES,
    )
    net = transformers.SegformerForSemanticSegmentation(config)
    labels = torch.randint(CLASSES, (BATCH, 12, 12))
    return with_loss(net, pixel_values=torch.randn(BATCH, 3, 12, 12), labels=labels)


def neox():
    """Partial rotary embeddings and parallel residuals."""
    config = transformers.GPTNeoXConfig(
        vocab_size=WORDS,
        hidden_size=32,
        num_hidden_layers=2,
        num_attention_heads=2,
        intermediate_size=24,
        use_cache=False,
    )
    net = transformers.GPTNeoXForCausalLM(config)
    return with_loss(net, input_ids=tokens(7), attention_mask=padding_mask(7), labels=tokens(7))


@pytest.mark.parametrize(
    ("architecture", "exporter"),
    [
        (t5, "dynamo"),
        (t5, "script"),
        (whisper, "dynamo"),
        (swin, "dynamo"),
        (swin, "script"),
        (convnext, "dynamo"),
        (mobilenet, "script"),
        (segformer, "dynamo"),
        (segformer, "script"),
        (neox, "dynamo"),
    ],
)
def test_architecture(tmp_path, architecture, exporter):
    torch.manual_seed(0)
    exported = export(*architecture(), tmp_path, exporter)
    assert_gradients_match(exported)
    assert_gradients_match(exported, device="reference")
    assert_losses_match(exported)
