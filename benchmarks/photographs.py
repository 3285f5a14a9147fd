"""Print the paths of five photographs that come with scikit-image, and that no shipped network was trained on."""

from pathlib import Path

import skimage.data

for name in ("astronaut.png", "chelsea.png", "coffee.png", "motorcycle_left.png", "rocket.jpg"):
    print(Path(skimage.data.__file__).with_name(name))
