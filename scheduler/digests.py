import hashlib


def digest(secret: str) -> str:
    """What is stored of a token. They are long and random, so a fast hash is enough."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
