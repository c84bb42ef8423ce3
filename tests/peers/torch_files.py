"""Writes files, and reference results, with PyTorch's own code. Usage: torch_files.py FOLDER."""

import sys
from pathlib import Path

import numpy as np
import torch
from torchvision.utils import flow_to_image

folder = Path(sys.argv[1])
base = torch.arange(24.0).reshape(4, 6)
state = {
    "plain": base,
    "transposed": base.T,
    "sliced": base[1:, ::2],
    "half": base.half(),
    "bfloat16": base.bfloat16(),
    "scalar": torch.tensor(7),
    "parameter": torch.nn.Parameter(base + 1),
}
torch.save(state, folder / "zip.pth")
torch.save(state, folder / "legacy.pth", _use_new_zipfile_serialization=False)
torch.save({"model": state, "optimizer": {"lr": 0.1}}, folder / "nested.pth", pickle_protocol=4)
torch.save(torch.nn.Linear(2, 2), folder / "module.pth")
np.savez(folder / "tensors.npz", **{k: v.detach().float().numpy() for k, v in state.items()})

flow = 5 * torch.randn(2, 20, 30, generator=torch.manual_seed(0))
np.savez(
    folder / "colour.npz", flow=flow.permute(1, 2, 0), picture=flow_to_image(flow).permute(1, 2, 0)
)
