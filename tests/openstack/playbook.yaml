- hosts: localhost
  connection: local
  gather_facts: false
  tasks:
    - openstack.cloud.host_aggregate:
        {cloud: admin, name: fast, availability_zone: east, hosts: [node-1, node-2], metadata: {disk: ssd}}
    - openstack.cloud.compute_flavor:
        {cloud: admin, name: shops, ram: 1024, vcpus: 2, disk: 4, ephemeral: 2, swap: 512, is_public: false, extra_specs: {disk: ssd}}
    - openstack.cloud.compute_flavor_access: {cloud: admin, name: shops, project: shop}
    - openstack.cloud.quota: {cloud: admin, name: shop, instances: 10, cores: 20}
    - openstack.cloud.keypair: {cloud: shop, name: laptop, public_key: "{{ public_key }}"}
    - openstack.cloud.server_group: {cloud: shop, name: apart, policy: anti-affinity}
    - openstack.cloud.server:
        {cloud: shop, name: web, flavor: shops, image: debian, network: lan, key_name: laptop, availability_zone: east, auto_ip: false, metadata: {role: web}}
    - openstack.cloud.server_metadata: {cloud: shop, name: web, metadata: {role: web}}
    - openstack.cloud.server_action: {cloud: shop, name: web, action: stop}
    - openstack.cloud.server_info: {cloud: shop, name: web}
    - openstack.cloud.compute_service_info: {cloud: admin}
    - openstack.cloud.compute_flavor_info: {cloud: shop}
