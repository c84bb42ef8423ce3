"""Saves a checkpoint again, as a zip file inside a training state. Usage: SOURCE TARGET."""

import sys

import torch

torch.save({"model": torch.load(sys.argv[1], map_location="cpu"), "step": 1}, sys.argv[2])
