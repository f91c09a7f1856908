"""The interactive console: viewer ↔ web process ↔ channel layer ↔ web process ↔ agent.

Each direction has one message in flight, and the next waits for its acknowledgement. So no buffer on the way can grow,
and whatever arrives meanwhile leaves as one message.
"""
