from portal.openstack import images, networks
from portal.openstack.compute import routes as compute
from portal.openstack.identity import routes as identity

SERVICES = (compute.SERVICE, identity.SERVICE, images.SERVICE, networks.SERVICE)
