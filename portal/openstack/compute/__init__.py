"""Nova's wire protocol, on the actions and queries that pages and REST use. `routes` lists what is served."""
