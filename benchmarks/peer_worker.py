"""PyTorch's side of a benchmark. It runs in the peers' environment."""

import importlib.metadata
import json
import sys

import torch
from peer_models import make_peer
from worker import Case, serve


def main(case: Case) -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    half, compiled = case.dtype == "bfloat16", case.mode == "compiled"
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = half  # float32 means float32 on both sides.
    layout = torch.channels_last if case.mode != "eager" else torch.contiguous_format
    peer = make_peer(case)
    model = peer.model.train(case.training).to(device, memory_format=layout)

    frames = [torch.from_numpy(f).to(device).permute(0, 3, 1, 2) / 255 for f in case.frames()]
    frames = [peer.prepare(frame).contiguous(memory_format=layout) for frame in frames]
    truth = torch.ones_like(frames[0][:, :2])

    def forward() -> torch.Tensor:
        with torch.autocast(device, torch.bfloat16, enabled=half):
            return peer.run(*frames, truth)

    options = {"freezing": not case.training, "triton.cudagraphs": device == "cuda"}
    run = torch.compile(forward, options=options) if compiled else forward
    optimizer = torch.optim.AdamW(model.parameters(), 1e-5, fused=True)

    def step() -> None:
        with (
            torch.inference_mode(case.mode == "tuned" and not case.training),
            torch.set_grad_enabled(case.training),
        ):
            result = run()
        if case.training:
            result.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
            optimizer.step()
            optimizer.zero_grad()
        if device == "cuda":
            torch.cuda.synchronize()

    def device_peak() -> int | None:
        return torch.cuda.max_memory_allocated() if device == "cuda" else None

    name = torch.cuda.get_device_name() if device == "cuda" else "cpu"
    versions = f"torch {torch.__version__}, {case.peer} {importlib.metadata.version(case.peer)}"
    serve(step, device_peak, device=name, versions=versions)


if __name__ == "__main__":
    main(Case(**json.loads(sys.argv[1])))
