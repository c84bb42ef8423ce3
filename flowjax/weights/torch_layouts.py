"""The PyTorch checkpoints that we read: how to tell each, and what it calls our modules."""

import re
from typing import NamedTuple

import numpy as np

from ..errors import FlowjaxError
from ..models import DIP, RAFT, SEARAFT, FlowModel, SPyNet
from .torch_import import Names, Tensors, import_tensors


class Imported(NamedTuple):
    """`variables` have flat names. Unless `whole`, they are a start for training only."""

    model: FlowModel
    variables: dict[str, np.ndarray]
    whole: bool = True


def _within(ours: str, theirs: str, names: Names) -> Names:
    return [(f"{ours}/{pattern}", theirs + name) for pattern, name in names]


def _encoder(conv: str, norm: str, stem: tuple[str, str], head: str | None) -> Names:
    block, theirs = r"stage(\d)_block(\d)", r"layer\1.\2"
    return [
        *zip(("stem/conv", "stem/norm"), stem, strict=True),
        (rf"{block}/layer(\d)/conv", f"{theirs}.{conv}"),
        (rf"{block}/layer(\d)/norm", f"{theirs}.{norm}"),
        (f"{block}/shortcut/conv", f"{theirs}.downsample.0"),
        (f"{block}/shortcut/norm", f"{theirs}.downsample.1"),
        *([("head", head)] if head else []),
    ]


def _both_encoders(features: str, context: str, names: Names) -> Names:
    return [
        *_within("feature_encoder", features, names),
        *_within("context_encoder", context, names),
    ]


def _grus(*names: str) -> Names:
    return [(rf"grus_{number}/\w+", name) for number, name in enumerate(names)]


_RAFT_ENCODER = _encoder(r"conv\3", r"norm\3", ("conv1", "norm1"), "conv2")
_MOTION = [
    (r"motion_encoder/scores(\d)", r"encoder.convc\1"),
    (r"motion_encoder/flow(\d)", r"encoder.convf\1"),
    ("motion_encoder/fuse", "encoder.conv"),
]
_FLOW_HEAD = [("flow_head/hidden", "flow_head.conv1"), ("flow_head/output", "flow_head.conv2")]
_UPDATE = [*_MOTION, *_FLOW_HEAD, ("upsampler/hidden", "mask.0"), ("upsampler/output", "mask.2")]
_SMALL_UPDATE = [*_UPDATE, *_grus("gru.conv{}")]
_LARGE_UPDATE = [*_UPDATE, *_grus("gru.conv{}1", "gru.conv{}2")]

_TORCHVISION_ENCODER = _encoder(
    r"convnormrelu\3.0", r"convnormrelu\3.1", ("convnormrelu.0", "convnormrelu.1"), "conv"
)
_TORCHVISION_UPDATE = [
    (r"motion_encoder/scores(\d)", r"motion_encoder.convcorr\1.0"),
    (r"motion_encoder/flow(\d)", r"motion_encoder.convflow\1.0"),
    ("motion_encoder/fuse", "motion_encoder.conv.0"),
    *_grus("recurrent_block.convgru1.conv{}", "recurrent_block.convgru2.conv{}"),
    *_FLOW_HEAD,
]
_TORCHVISION_RAFT = [
    *_both_encoders("feature_encoder.", "context_encoder.", _TORCHVISION_ENCODER),
    *_within("refinement", "update_block.", _TORCHVISION_UPDATE),
    ("refinement/upsampler/hidden", "mask_predictor.convrelu.0"),
    ("refinement/upsampler/output", "mask_predictor.conv"),
]
_DIP = [
    *_within("feature_encoder", "fnet.", _RAFT_ENCODER),
    *_within("patchmatch/propagate", "update_block_s.", _SMALL_UPDATE),
    *_within("patchmatch/search", "update_block.", _LARGE_UPDATE),
]
_CONVNEXT = {"/depthwise": ".dwconv", "/expand": ".pwconv1", "/reduce": ".pwconv2"}
_CONVNEXT |= {"/norm": ".norm", "/final": ".final", "": ""}
_RESNET = r"conv\3", r"bn\3", ("conv1", "bn1")
_SEA_RAFT = [
    *_both_encoders("fnet.", "cnet.", _encoder(*_RESNET, "final_conv")),
    *_within("refinement", "update_block.", _MOTION),
    *((rf"refinement/grus_(\d){a}", rf"update_block.refine.\1{b}") for a, b in _CONVNEXT.items()),
    ("context_head", "init_conv"),
    ("refinement/flow_head/hidden", "flow_head.0"),
    ("refinement/flow_head/output", "flow_head.2"),
    ("refinement/upsampler/hidden", "upsample_weight.0"),
    ("refinement/upsampler/output", "upsample_weight.2"),
]


def _has(tensors: Tensors, pattern: str) -> bool:
    return any(re.match(pattern, name) for name in tensors)


def _merge_aliases(tensors: Tensors, alias: str) -> Tensors:
    """The authors' blocks have two names for the shortcut's norm; a file may keep either."""
    return {name.replace(f".{alias}.", ".downsample.1."): t for name, t in tensors.items()}


def _raft(tensors: Tensors) -> Imported:
    """The authors' layout, which ptlflow shares, or torchvision's."""
    model = RAFT(small=_has(tensors, r"\w+\.layer1\.0\.conv(normrelu)?3"))
    names: Names = _TORCHVISION_RAFT
    if _has(tensors, r"fnet\."):
        update = _within(
            "refinement", "update_block.", _SMALL_UPDATE if model.small else _LARGE_UPDATE
        )
        names = [*_both_encoders("fnet.", "cnet.", _RAFT_ENCODER), *update]
        tensors = _merge_aliases(tensors, "norm3")
    return Imported(model, import_tensors(tensors, model, names))


def _sea_raft(tensors: Tensors) -> Imported:
    model = SEARAFT(small=not _has(tensors, r"cnet\.layer1\.2\."))
    return Imported(model, import_tensors(_merge_aliases(tensors, "bn3"), model, _SEA_RAFT))


def _resnet(tensors: Tensors) -> Imported:
    """An ImageNet ResNet-18 or -34 as SEA-RAFT's two encoders. Their extra biases start at zero."""
    model = SEARAFT(small=not _has(tensors, r"layer1\.2\."))
    used = {name: t for name, t in tensors.items() if not name.startswith(("layer4.", "fc."))}
    kernels = {name: t for name, t in used.items() if t.ndim == 4}
    used |= {
        name.replace(".weight", ".bias"): np.broadcast_to(0.0, len(kernel))  # Allocates nothing.
        for name, kernel in kernels.items()
    }
    features = import_tensors(used, model, _within("feature_encoder", "", _encoder(*_RESNET, None)))
    context = {name.replace("/feature_", "/context_"): t for name, t in features.items()}
    stem = "params/context_encoder/stem/conv/kernel"
    context[stem] = np.tile(context[stem], (1, 1, 2, 1))  # It sees both frames.
    return Imported(model, features | context, whole=False)


def _spynet(tensors: Tensors) -> Imported:
    """sniklaus's layout has the authors' depth rule. BasicSR and mmagic always run six levels."""
    model = SPyNet(levels=6 if _has(tensors, "basic_module") else None)
    layer = re.compile(r"(?:moduleBasic|netBasic|basic_module)\.(\d)\.\w+\.(\d)(\.conv)?")

    def rename(match: re.Match[str]) -> str:  # Only mmagic does not count the ReLUs.
        return f"level{match[1]}.conv{match[2] if match[3] else int(match[2]) // 2}"

    tensors = {layer.sub(rename, k): t for k, t in tensors.items() if k not in ("mean", "std")}
    if not _has(tensors, "level5"):  # The Chairs models use their fifth network twice.
        tensors |= {k.replace("level4", "level5"): t for k, t in tensors.items() if "level4" in k}
    return Imported(model, import_tensors(tensors, model, [(r"(\w+)/(\w+)", r"\1.\2")]))


def import_state_dict(tensors: Tensors) -> Imported:
    """The model that a PyTorch state dict belongs to, and its variables."""
    # DataParallel and torch.compile add these prefixes.
    tensors = {re.sub(r"^(module\.|_orig_mod\.)+", "", name): t for name, t in tensors.items()}
    tensors = {name: t for name, t in tensors.items() if not name.endswith(".num_batches_tracked")}
    if _has(tensors, r"update_block_s\."):
        return Imported(DIP(), import_tensors(tensors, DIP(), _DIP))
    if _has(tensors, r"init_conv\."):
        return _sea_raft(tensors)
    if _has(tensors, r"(fnet|feature_encoder)\."):
        return _raft(tensors)
    if _has(tensors, r"(moduleBasic|netBasic|basic_module)\."):
        return _spynet(tensors)
    if _has(tensors, r"layer1\.0\.bn1\."):
        return _resnet(tensors)
    raise FlowjaxError(
        "These are not weights of RAFT, DIP, SEA-RAFT, SPyNet or a ResNet: "
        f"the tensors are {', '.join(list(tensors)[:3])}, and so on."
    )
