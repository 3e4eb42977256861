"""The simulation of a LoadScaler on recorded utilisation. Start with `simulation`."""
