"""From the tensor names and layouts of PyTorch's RAFTs to ours.

The authors' checkpoints (ptlflow uses their names) and torchvision's differ in names alone.
"""

import re
from collections.abc import Mapping

import numpy as np

from ..errors import FlowjaxError
from ..models import RAFT, name_of
from .tensors import Variables, match_tensors, unflatten, variable_shapes

_ENCODERS = {"feature_encoder": "fnet", "context_encoder": "cnet"}
_MOTION = "refinement/motion_encoder"
# Our module, as a pattern; the authors' name; torchvision's. Encoders' are relative to the encoder.
_MODULES = [
    ("stem/conv", "conv1", "convnormrelu.0"),
    ("stem/norm", "norm1", "convnormrelu.1"),
    (r"stage(.)_block(.)/layer(.)/conv", r"layer\1.\2.conv\3", r"layer\1.\2.convnormrelu\3.0"),
    (r"stage(.)_block(.)/layer(.)/norm", r"layer\1.\2.norm\3", r"layer\1.\2.convnormrelu\3.1"),
    (r"stage(.)_block0/shortcut/conv", r"layer\1.0.downsample.0", r"layer\1.0.downsample.0"),
    (r"stage(.)_block0/shortcut/norm", r"layer\1.0.downsample.1", r"layer\1.0.downsample.1"),
    ("head", "conv2", "conv"),
    (f"{_MOTION}/scores(.)", r"encoder.convc\1", r"motion_encoder.convcorr\1.0"),
    (f"{_MOTION}/flow(.)", r"encoder.convf\1", r"motion_encoder.convflow\1.0"),
    (f"{_MOTION}/fuse", "encoder.conv", "motion_encoder.conv.0"),
    ("refinement/flow_head/hidden", "flow_head.conv1", "flow_head.conv1"),
    ("refinement/flow_head/output", "flow_head.conv2", "flow_head.conv2"),
    ("refinement/upsampler/hidden", "mask.0", "mask_predictor.convrelu.0"),
    ("refinement/upsampler/output", "mask.2", "mask_predictor.conv"),
]
_LEAVES = {
    "kernel": "weight",
    "scale": "weight",
    "bias": "bias",
    "mean": "running_mean",
    "var": "running_var",
}
_GRU = re.compile(r"params/refinement/grus_(\d)/(context_)?(gates|candidate)/(kernel|bias)")
# Batch counters, and the second name that the authors' blocks give their shortcut's batch norm.
_REDUNDANT = re.compile(r".*\.num_batches_tracked|cnet\.layer[23]\.0\.norm3\..*")


def _source_name(ours: str, torchvision: bool) -> str:
    """The PyTorch tensor behind one of our variables outside the GRUs."""
    _, *path, leaf = ours.split("/")
    if path[0] in _ENCODERS:
        encoder = path.pop(0)
        prefix = f"{encoder if torchvision else _ENCODERS[encoder]}."
    else:
        prefix = "" if torchvision and "upsampler" in path else "update_block."
    return next(
        f"{prefix}{match.expand(names[torchvision])}.{_LEAVES[leaf]}"
        for pattern, *names in _MODULES
        if (match := re.fullmatch(pattern, "/".join(path)))
    )


def _gru_source_names(ours: re.Match[str], torchvision: bool, small: bool) -> list[str]:
    """The PyTorch tensors that are stacked along the outputs of one of our GRU variables."""
    number = int(ours[1]) + 1
    module = f"recurrent_block.convgru{number}.conv{{}}" if torchvision else "gru.conv{}"
    module += "" if torchvision or small else str(number)
    gates = "zr" if ours[3] == "gates" else "q"
    return [f"update_block.{module.format(gate)}.{_LEAVES[ours[4]]}" for gate in gates]


def import_raft(tensors: Mapping[str, np.ndarray]) -> tuple[RAFT, Variables]:
    """The RAFT, large or small, that a PyTorch state dict belongs to, and its variables."""
    # DataParallel and torch.compile add these prefixes.
    tensors = {re.sub(r"^(module\.|_orig_mod\.)+", "", name): t for name, t in tensors.items()}
    tensors = {name: tensor for name, tensor in tensors.items() if not _REDUNDANT.fullmatch(name)}
    torchvision = any(name.startswith("feature_encoder.") for name in tensors)
    if not torchvision and not any(name.startswith("fnet.") for name in tensors):
        examples = ", ".join(list(tensors)[:3])
        raise FlowjaxError(f"These are not RAFT's weights: the tensors are {examples}, and so on.")
    model = RAFT(small=any(re.search(r"layer1\.0\.conv(normrelu)?3", name) for name in tensors))
    sizes = model.architecture

    sources: dict[str, list[str]] = {}
    source_shapes: dict[str, tuple[int, ...]] = {}
    for ours, shape in variable_shapes(model).items():
        if gru := _GRU.fullmatch(ours):
            sources[ours] = _gru_source_names(gru, torchvision, model.small)
            inputs = sizes.state + sizes.context + sizes.motion
            shape = (*shape[:2], inputs, sizes.state) if len(shape) == 4 else (sizes.state,)
        else:
            sources[ours] = [_source_name(ours, torchvision)]
        source_shape = (shape[3], shape[2], *shape[:2]) if len(shape) == 4 else shape
        source_shapes |= dict.fromkeys(sources[ours], source_shape)
    tensors = match_tensors(tensors, source_shapes, name_of(model))

    variables = {}
    for ours, names in sources.items():
        tensor = np.concatenate([tensors[name] for name in names])
        if tensor.ndim == 4:
            tensor = tensor.transpose(2, 3, 1, 0)
            if gru := _GRU.fullmatch(ours):
                state, context, motion = np.split(tensor, [sizes.state, -sizes.motion], axis=2)
                tensor = context if gru[2] else np.concatenate([state, motion], axis=2)
        variables[ours] = np.ascontiguousarray(tensor)
    return model, unflatten(variables)
