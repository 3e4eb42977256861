"""What a BandwidthPool does next."""
