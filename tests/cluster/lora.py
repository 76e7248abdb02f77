"""A LoRA adapter of random weights for SmolLM2-135M: enough to change what the model says."""

import json

import torch
from safetensors.torch import save_file

RANK, WIDTH, LAYERS = 8, 576, 30


def write_adapter(folder):
    folder.mkdir()
    generator = torch.Generator().manual_seed(0)
    shapes = {"lora_A": (RANK, WIDTH), "lora_B": (WIDTH, RANK)}
    weights = {
        f"base_model.model.model.layers.{layer}.self_attn.o_proj.{name}.weight": torch.randn(
            shape, generator=generator
        )
        / 4
        for layer in range(LAYERS)
        for name, shape in shapes.items()
    }
    save_file(weights, folder / "adapter_model.safetensors")
    config = {"peft_type": "LORA", "r": RANK, "lora_alpha": RANK, "target_modules": ["o_proj"]}
    (folder / "adapter_config.json").write_text(json.dumps(config))
    return folder
