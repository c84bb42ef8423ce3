"""The PyTorch version of each model, with random weights. It runs in the peers' environment."""

import sys
from collections.abc import Callable
from typing import NamedTuple

import torch
import torchvision
from torch import Tensor
from worker import Case


class Peer(NamedTuple):
    """`prepare` makes its input from a frame from 0 to 1, and is not timed.

    `run` takes two of those and the true flow, and gives the flow or, in training, the loss.
    """

    model: torch.nn.Module
    run: Callable[[Tensor, Tensor, Tensor], Tensor]
    prepare: Callable[[Tensor], Tensor] = lambda frame: frame


def _torchvision(case: Case) -> Peer:
    raft = torchvision.models.optical_flow
    model = (raft.raft_small if case.model.endswith("small") else raft.raft_large)()

    def prepare(frame: Tensor) -> Tensor:  # It takes multiples of 8 only, from -1 to 1.
        padding = (0, -case.width % 8, 0, -case.height % 8)
        return torch.nn.functional.pad(2 * frame - 1, padding, "replicate")

    def run(first: Tensor, second: Tensor, truth: Tensor) -> Tensor:
        flows = model(first, second, num_flow_updates=case.iterations)
        if not case.training:
            return flows[-1]
        return sum(0.8**age * (flow - truth).abs().mean() for age, flow in enumerate(flows[::-1]))

    return Peer(model, run, prepare)


def _ptlflow(case: Case) -> Peer:
    from ptlflow.models.dip.dip import DIP
    from ptlflow.models.sea_raft.sea_raft import SEARAFT

    resnet = "resnet18" if case.model == "sea-raft-s" else "resnet34"
    model = (
        DIP(iters=case.iterations)
        if case.model == "dip"
        else SEARAFT(block_dims=[64, 128, 256], pretrain=resnet, iters=case.iterations)
    )

    def run(first: Tensor, second: Tensor, truth: Tensor) -> Tensor:
        inputs = {"images": torch.stack([first, second], 1), "flows": truth[:, None]}
        outputs = model(inputs)
        if not case.training:
            return outputs["flows"]
        return model.loss_fn(outputs, inputs | {"valids": truth[:, None, :1]})

    return Peer(model, run)


def _basicsr(case: Case) -> Peer:
    sys.modules["torchvision.transforms.functional_tensor"] = torchvision.transforms.functional
    from basicsr.archs.spynet_arch import SpyNet

    model = SpyNet()

    def run(first: Tensor, second: Tensor, truth: Tensor) -> Tensor:
        flow = model(first, second)
        return (flow - truth).norm(dim=1).mean() if case.training else flow

    return Peer(model, run)


def make_peer(case: Case) -> Peer:
    return {"torchvision": _torchvision, "ptlflow": _ptlflow, "basicsr": _basicsr}[case.peer](case)
