"""Saves the peers' DIP, SEA-RAFT and SPyNet with random weights, and what they compute.

Usage: torch_models.py FOLDER, which holds frames.npy. It runs in the peers' environment.
"""

import re
import sys
from pathlib import Path

import numpy as np
import torch
import torchvision
from ptlflow.models.dip.dip import DIP
from ptlflow.models.sea_raft.sea_raft import SEARAFT
from safetensors.torch import save_file
from torch.nn import functional
from torch_raft import randomise


def channels_last(tensor):
    return tensor.movedim(-3, -1).numpy()


def run_dip(frames, folder):
    model = randomise(DIP(iters=2))
    for block in (model.update_block_s, model.update_block):
        block.encoder.convc1.weight *= 20  # By default the scores barely matter.
    torch.save({"state_dict": model.state_dict()}, folder / "dip.pth")
    results = {"dip": model({"images": frames.flip(1)[None]})["flows"][0, 0]}  # It takes BGR.
    # Its three-level and warm-started passes take padded, normalised frames.
    first, second = 2 * frames.flip(1)[:, None, :, :96, :320] - 1
    results["dip three levels"] = model.inference(first, second, 2)[0]
    for reach in (20, 50, 90):  # One, two and three levels.
        corners = reach * torch.tensor([[[[0.9, 0.2], [0.1, -0.5]], [[0.3, 0.0], [-0.4, 0.2]]]])
        start = functional.interpolate(corners, (96, 320), mode="bilinear", align_corners=True)
        results[f"dip warm {reach}"] = model.inference(first, second, 2, init_flow=start)[0]
        coarse = functional.interpolate(corners, (24, 80), mode="bilinear", align_corners=True)
        results[f"start {reach}"] = coarse[0] / 4
    return results


def run_sea_raft(name, frames, folder):
    resnet = {"sea-raft-s": "resnet18", "sea-raft-m": "resnet34"}[name]
    model = randomise(SEARAFT(block_dims=[64, 128, 256], pretrain=resnet))
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.weight *= 0.7  # Keeps the deep encoders' outputs, and so the flow, moderate.
    for block in model.update_block.refine:
        block.gamma.normal_(0, 1)
        block.norm.weight.uniform_(0.5, 1.5)
        block.norm.bias.normal_(0, 0.2)
    model.flow_head[2].bias[4] += 3  # Off the clipped scale's floor.
    state = model.state_dict()
    torch.save({"state_dict": state}, folder / f"{name}.pth")
    aliased = {k: v.clone() for k, v in state.items() if ".downsample.1." not in k}
    save_file(aliased, folder / f"{name}.safetensors")

    truth = 3 * torch.randn(1, 1, 2, *frames.shape[2:])
    valid = torch.rand(1, 1, 1, *frames.shape[2:]) > 0.3
    inputs = {"images": frames.flip(1)[None], "flows": truth, "valids": valid}
    model.training = True  # Every prediction, with the batch norms still in evaluation mode.
    outputs = model(inputs)
    results = {
        name: outputs["flows"][0, 0],
        f"{name} predictions": torch.cat(outputs["flow_preds"]),
        f"{name} mixture": outputs["info_preds"][-1][0],
        f"{name} truth": torch.where(valid, truth, torch.nan)[0, 0],
        f"{name} loss": model.loss_fn(outputs, inputs).reshape(1, 1, 1),
    }
    model.training, model.iters = False, 12
    return results | {f"{name} long": model(inputs)["flows"][0, 0]}


def run_spynet(frames, folder):
    sys.modules["torchvision.transforms.functional_tensor"] = torchvision.transforms.functional
    from basicsr.archs.spynet_arch import SpyNet

    model = randomise(SpyNet())
    for name, tensor in model.named_parameters():
        tensor *= 2 if name.endswith("weight") else 1  # By default the frames barely matter.
    state = model.state_dict()
    torch.save({"params": state}, folder / "spynet.pth")
    # The other two layouts are these tensors under their own names.
    old = {k.replace("basic_module", "moduleBasic"): v for k, v in state.items() if "." in k}
    torch.save(old, folder / "sniklaus.pytorch", _use_new_zipfile_serialization=False)
    layer = re.compile(r"(\d)(?=\.(weight|bias))")
    nested = {layer.sub(lambda m: f"{int(m[1]) // 2}.conv", k): v for k, v in state.items()}
    torch.save(nested, folder / "mmagic.pth")
    return {"spynet": model(frames[:1], frames[1:])[0]}


@torch.no_grad()
def main(folder):
    torch.manual_seed(0)
    frames = torch.from_numpy(np.load(folder / "frames.npy")).permute(0, 3, 1, 2) / 255
    results = run_spynet(frames, folder)
    for name in ("sea-raft-s", "sea-raft-m"):
        results |= run_sea_raft(name, frames, folder)
    results |= run_dip(frames, folder)
    np.savez(folder / "results.npz", **{k: channels_last(v) for k, v in results.items()})
    resnet = torchvision.models.resnet18()
    torch.save(resnet.state_dict(), folder / "resnet18.pth")
    np.save(folder / "resnet18.npy", resnet.layer3[1].conv2.weight.permute(2, 3, 1, 0).numpy())


if __name__ == "__main__":
    main(Path(sys.argv[1]))
