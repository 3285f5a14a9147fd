"""The NTIRE 2025 Efficient Burst HDR and Restoration challenge: its files, its look and its score."""
