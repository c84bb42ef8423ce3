"""The least that a torchvision user needs. Usage: MODEL WEIGHTS ITERATIONS FRAME1 FRAME2 OUTPUT."""

import sys

import numpy as np
import torch
from torchvision.io import decode_image
from torchvision.models import optical_flow

name, weights, iterations, *paths, output = sys.argv[1:]
device = "cuda" if torch.cuda.is_available() else "cpu"
model = getattr(optical_flow, name)().eval().to(device)
model.load_state_dict(torch.load(weights))
frames = torch.stack([decode_image(path) for path in paths]).to(device) / 127.5 - 1
height, width = frames.shape[2:]
frames = torch.nn.functional.pad(frames, (0, -width % 8, 0, -height % 8), "replicate")
with torch.inference_mode():
    flow = model(frames[:1], frames[1:], int(iterations))[-1]
np.save(output, flow[0, :, :height, :width].permute(1, 2, 0).cpu().numpy())
