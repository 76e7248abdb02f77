"""Models with seeded random weights, in the architectures that people deploy.

Each character is a token, so a jump cannot change how text is split. The output projection is zero,
so a model and its heads all choose the first token that is allowed: "!" where they may.
"""

import json

import torch
import transformers
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

END, IMAGE = "<|im_end|>", "<|vision_start|><|image_pad|><|vision_end|>"
_SPECIAL = [
    END,
    "<|im_start|>",
    "<|vision_start|>",
    "<|vision_end|>",
    "<|image_pad|>",
    "<|video_pad|>",
]
_TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "<|im_start|>assistant\n"
)
_SHAPE = {
    "vocab_size": 320,
    "hidden_size": 128,
    "intermediate_size": 128,
    "num_attention_heads": 4,
    "num_key_value_heads": 4,
    "max_position_embeddings": 4096,
    "initializer_range": 0.08,
    "tie_word_embeddings": False,
    "eos_token_id": 256,
    "bos_token_id": None,
}


def llama(folder):
    config = transformers.LlamaConfig(**_SHAPE, num_hidden_layers=4, head_dim=64)
    _save(transformers.LlamaForCausalLM, config, folder)
    for name in ("eagle", "eagle3"):
        _save_eagle_head(folder, name)


def qwen(folder):
    """Gated delta layers, a vision tower and an MTP head, as in the GPU profiles."""
    text = _SHAPE | {
        "num_hidden_layers": 4,
        "layer_types": ["linear_attention", "full_attention"] * 2,
        "head_dim": 128,
        "linear_num_key_heads": 1,
        "linear_num_value_heads": 1,
        "rope_parameters": {
            "rope_type": "default",
            "partial_rotary_factor": 0.25,
            "mrope_section": [6, 5, 5],
            "mrope_interleaved": True,
        },
        "mtp_num_hidden_layers": 1,
    }
    vision = {"depth": 1, "hidden_size": 64, "intermediate_size": 64, "num_heads": 2}
    names = ["vision_start", "vision_end", "image", "video"]
    config = transformers.Qwen3_5Config(
        text_config=text,
        vision_config=vision | {"out_hidden_size": 128, "num_position_embeddings": 16},
        **{f"{name}_token_id": token for token, name in enumerate(names, 258)},
    )
    tokenizer = _save(transformers.Qwen3_5ForConditionalGeneration, config, folder)
    size = {"patch_size": 16, "size": {"shortest_edge": 32 * 32, "longest_edge": 128 * 128}}
    transformers.Qwen3VLProcessor(
        transformers.Qwen2VLImageProcessor(**size),
        tokenizer,
        transformers.Qwen3VLVideoProcessor(**size),
    ).save_pretrained(folder)
    weights = load_file(folder / "model.safetensors")
    weights |= _renamed(weights, "model.language_model.layers.1.", "mtp.layers.0.")
    for name in ("norm", "pre_fc_norm_hidden", "pre_fc_norm_embedding"):
        weights[f"mtp.{name}.weight"] = torch.zeros(128)
    weights["mtp.fc.weight"] = torch.randn(128, 256) / 16
    save_file(weights, folder / "model.safetensors")


def granite(folder):
    """Mamba2 layers."""
    config = transformers.GraniteMoeHybridConfig(
        **_SHAPE,
        num_hidden_layers=3,
        layer_types=["mamba", "mamba", "attention"],
        num_local_experts=0,
        num_experts_per_tok=0,
        shared_intermediate_size=128,
        mamba_n_heads=4,
        mamba_d_state=32,
        mamba_chunk_size=16,
    )
    _save(transformers.GraniteMoeHybridForCausalLM, config, folder)


def _save(kind, config, folder):
    torch.manual_seed(0)
    model = kind(config)
    for name, weight in model.named_parameters():
        if name == "lm_head.weight":
            weight.data.zero_()
        elif name.endswith(("A_log", "dt_bias")):  # The state must remember for many tokens.
            weight.data.fill_(-1)
    model.save_pretrained(folder)
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    plain = Tokenizer(models.BPE({character: at for at, character in enumerate(alphabet)}, []))
    plain.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    plain.decoder = decoders.ByteLevel()
    plain.add_special_tokens(_SPECIAL)
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=plain, eos_token=END, chat_template=_TEMPLATE
    )
    tokenizer.save_pretrained(folder)
    return tokenizer


def _save_eagle_head(target, name):
    config = json.loads((target / "config.json").read_text()) | {"num_hidden_layers": 1}
    given = load_file(target / "model.safetensors")
    weights = _renamed(given, "model.layers.0.", "layers.0.")
    if name == "eagle":
        del weights["layers.0.input_layernorm.weight"]
        weights["fc.weight"] = torch.randn(128, 256) / 16
    else:
        config["eagle_aux_hidden_state_layer_ids"] = [1, 2, 3]
        weights |= {
            f"layers.0.self_attn.{p}_proj.weight": torch.randn(256, 256) / 16 for p in "qkv"
        }
        weights |= {f"{norm}.weight": torch.ones(128) for norm in ("norm", "layers.0.hidden_norm")}
        weights["fc.weight"] = torch.randn(128, 384) / 16
        weights["lm_head.weight"] = given["lm_head.weight"]
    (target / name).mkdir()
    (target / name / "config.json").write_text(json.dumps(config))
    save_file(weights, target / name / "model.safetensors")


def _renamed(weights, old, new):
    return {k.replace(old, new): v.clone() for k, v in weights.items() if k.startswith(old)}
