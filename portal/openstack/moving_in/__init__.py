"""Reads another cloud for `moorage import openstack`. Nothing here loads Django."""
