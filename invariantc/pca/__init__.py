"""The spiked tensor model: simulating it, detecting the spike and recovering it."""
