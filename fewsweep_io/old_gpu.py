"""What to do about a card that a build of PyTorch has no code for."""

OLD_GPU_REMEDY = (
    "Builds of PyTorch for CUDA 13 need compute capability 7.5, and those for CUDA 12.6 only 5.0. For an older card, "
    "run `pip install --force-reinstall torch torchvision --index-url https://download.pytorch.org/whl/cu126`. A card "
    "that is newer than PyTorch needs a newer build. Or leave the card out of CUDA_VISIBLE_DEVICES."
)
