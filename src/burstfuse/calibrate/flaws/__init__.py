"""What the sensor adds to every frame in the same place: bad pixels, stripes and unequal greens.

Each is sought in the mean of unaligned frames, where noise and a hand-held scene fade and the sensor's marks stay. A
lens spreads every point of a scene over several pixels and colours, so what touches one alone is the sensor's.
"""
