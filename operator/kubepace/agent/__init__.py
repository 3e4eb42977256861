"""The node agent, which holds pods to the rates that their BandwidthPools have ordered."""
