"""The simulation of a BandwidthPool on recorded traffic. Start with `simulation`."""
