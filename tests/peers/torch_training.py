"""Saves PyTorch's optimiser steps and colour changes. Usage: torch_training.py FILE."""

import sys

import numpy as np
import torch
from torchvision.transforms import functional

torch.manual_seed(0)
start, gradients = torch.randn(5), torch.randn(40, 5) * torch.rand(40, 1)
weights = torch.nn.Parameter(start.clone())
optimizer = torch.optim.AdamW([weights], lr=0.1, weight_decay=0.05)
schedule = torch.optim.lr_scheduler.OneCycleLR(
    optimizer, 0.1, 40 + 100, pct_start=0.05, cycle_momentum=False, anneal_strategy="linear"
)
for gradient in gradients:
    weights.grad = gradient.clone()
    torch.nn.utils.clip_grad_norm_([weights], 1)
    optimizer.step()
    schedule.step()

image = torch.rand(3, 6, 7)
adjusted = [
    functional.adjust_brightness(image, 1.3),
    functional.adjust_contrast(image, 0.7),
    functional.adjust_saturation(image, 1.4),
    functional.adjust_hue(image, -0.15),
]
np.savez(
    sys.argv[1],
    start=start,
    gradients=gradients,
    end=weights.detach(),
    image=image,
    adjusted=torch.stack(adjusted),
)
