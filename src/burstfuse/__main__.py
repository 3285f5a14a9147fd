"""``python -m burstfuse``, which is also how Accelerate and torchrun launch training."""

from burstfuse.cli import main

if __name__ == "__main__":
    main()
