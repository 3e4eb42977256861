"""The power drivers: IPMI, Redfish, plug-ins, commands and Wake-on-LAN.

Start with `power_control`, which polls the machines and picks each one's driver.
"""
