"""The OpenStack Placement wire protocol. `routes` lists what is served and `versions` what each microversion adds."""
