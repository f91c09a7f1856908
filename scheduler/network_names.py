"""The features and facts in which an agent tells the scheduler what its host can connect a guest to."""

BRIDGE_FEATURE, OVERLAY_FEATURE, PORTS_FEATURE = "bridge_networks", "overlay_networks", "published_ports"
OVERLAY_ADDRESS_FACT = "overlay_address"
# The largest that a guest's interface could have.
BRIDGE_MTU_FACT, OVERLAY_MTU_FACT = "bridge_mtu:{}", "overlay_mtu"
