"""The challenge's counter, fvcore, under a current PyTorch.

Importing it calls `torch.jit.script`, which PyTorch has dropped, on two losses that play no part in counting.
"""

from unittest.mock import patch

import torch

with patch.object(torch.jit, "script", lambda function: function, create=True):
    from fvcore.nn import FlopCountAnalysis

__all__ = ["FlopCountAnalysis"]
