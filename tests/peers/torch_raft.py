"""Saves a peer's RAFT with random weights, and its flow for the frames in FOLDER/frames.npy.

Usage: torch_raft.py torchvision|ptlflow FOLDER. It runs in the peers' environment.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
import torch


def randomise(model):
    """Default biases and norms are neutral, and would hide a mistake in their import."""
    for module in model.modules():
        if isinstance(module, torch.nn.Conv2d):
            module.bias.normal_(0, 0.05)
        elif isinstance(module, torch.nn.BatchNorm2d):
            module.weight.uniform_(0.5, 1.5)
            module.running_var.uniform_(0.5, 1.5)
            module.bias.normal_(0, 0.2)
            module.running_mean.normal_(0, 0.2)
    return model.eval()


def run_torchvision(name, frames, folder):
    from torchvision.models.optical_flow import raft_large, raft_small

    model = randomise({"raft": raft_large, "raft-small": raft_small}[name]())
    torch.save(model.state_dict(), folder / f"{name}.pth")
    return model(2 * frames[:1] - 1, 2 * frames[1:] - 1, num_flow_updates=12)[-1][0]


def run_ptlflow(name, frames, folder):
    """ptlflow's modules have the authors' names, so it stands in for their files too."""
    from ptlflow.models.raft.raft import RAFT, RAFTSmall

    model = randomise({"raft": RAFT, "raft-small": RAFTSmall}[name](iters=12))
    state = model.state_dict()
    extras = {
        "epoch": 3,
        "hyper_parameters": argparse.Namespace(path=Path("x"), rate=np.float64(1)),
    }
    torch.save({"state_dict": state, **extras}, folder / f"{name}.pth")
    parallel = {f"module.{key}": tensor for key, tensor in state.items()}
    torch.save(parallel, folder / f"{name}-legacy.pth", _use_new_zipfile_serialization=False)
    return model({"images": frames.flip(1)[None]})["flows"][0, 0]  # It takes BGR.


@torch.no_grad()
def main(peer, folder):
    torch.manual_seed(0)
    frames = torch.from_numpy(np.load(folder / "frames.npy")).permute(0, 3, 1, 2) / 255
    for name in ("raft", "raft-small"):
        flow = {"torchvision": run_torchvision, "ptlflow": run_ptlflow}[peer](name, frames, folder)
        np.save(folder / f"{name}.npy", flow.permute(1, 2, 0).numpy())


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
