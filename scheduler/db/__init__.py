"""All the SQL of our own: what the ORM cannot say, or says too slowly. Nothing here knows a scheduling rule."""
