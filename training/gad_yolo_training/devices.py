"""Choosing a torch device, and the precision that is fastest on it."""

import os

import torch

from gad_yolo.core.cpus import available_cpus
from gad_yolo.core.errors import BackendFailure, BadOption


def torch_device(name: str) -> torch.device:
    """`auto`, `cpu`, `cuda` or `cuda:N`. Under torchrun, each process takes its own GPU."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name == "cpu":
        torch.set_num_threads(min(torch.get_num_threads(), available_cpus()))
        return torch.device(name)
    kind, _, index = name.partition(":")
    if kind != "cuda" or not (index or "0").isdigit():
        raise BadOption(f"device {name!r}: expected auto, cpu, cuda or cuda:N")
    device = torch.device("cuda", int(index or os.environ.get("LOCAL_RANK", "0")))
    if device.index >= torch.cuda.device_count():
        raise BackendFailure(f"torch {torch.__version__} finds no GPU {device}")
    return device


def fastest_dtype(device: torch.device) -> torch.dtype:
    """The type for mixed precision. Emulated bfloat16 would be slower than FP32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if native else torch.float16
    return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32
