"""Nova's compute API, and what its clients need of Identity, Image and Network. `services` lists what is served."""
